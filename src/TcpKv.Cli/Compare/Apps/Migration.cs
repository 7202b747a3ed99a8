using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>What a user who runs plain Kestrel would do to get a contender.</summary>
internal static class Migration
{
    private const int Setting = 1, Dependency = 2;

    /// <returns>Null for a contender that must never be advised.</returns>
    public static Change? To(Contender contender)
    {
        if (contender is { Setting: null } or { IsTextbook: true } or { UsesServerGC: true } or { RunsCodeInline: true })
            return null;

        bool isOurs = contender.Kind == ContenderKind.Model;
        string[] steps =
        [
            .. isOurs ? StepsToModel(contender.App, contender.Setting!) : [],
            .. contender.StopsSpinning ? [$"set the environment variable {Contender.SpinVariable}=0"] : Array.Empty<string>(),
        ];
        return new Change((isOurs ? Dependency : 0) + (contender.StopsSpinning ? Setting : 0), Wording.List(steps));
    }

    private static string[] StepsToModel(App? app, EngineSetting setting)
    {
        string[] install = ["add the package TcpKv.AspNetCore", "call builder.WebHost.UseTcpKv()"];
        string configure = $"put {setting.ToJson()} in appsettings.json";
        return app is not { IsUntouched: true } ? [configure] : setting.Model == Contenders.Auto.Name ? install : [.. install, configure];
    }
}
