using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>What a user would do to run a program as a contender does.</summary>
internal static class Migration
{
    private const int Setting = 1, Dependency = 2;

    /// <returns>Null for a contender that must never be advised.</returns>
    public static Change? To(Contender contender)
    {
        if (contender is { IsAppBaseline: true, App.Facts.Report.IsTransport: false })
            return new Change(0, "");
        if (contender is { Setting: null } or { IsTextbook: true } or { UsesServerGC: true } or { RunsCodeInline: true })
            return null;

        AppFacts? app = contender.App?.Facts;
        bool isOurs = contender.Kind == ContenderKind.Model;
        bool hasOwnEngine = app is { IsUntouched: false };
        bool installs = isOurs && app is { IsUntouched: true };
        bool setsModel = installs ? contender.Setting.Model != Contenders.Auto.Name : isOurs || hasOwnEngine;

        // The package stops the spinning, as the hook did in the first copy, unless the app has chosen a limit of its own.
        bool stopsByItself = installs ? app!.Report.SpinLimit is null or "0" : app is { IsBuiltWithoutSpinning: true };
        string? spinLimit = contender.StopsSpinning && stopsByItself ? null : contender.SpinLimit;
        string?[] steps =
        [
            installs ? "add the package TcpKv.AspNetCore" : null,
            installs ? "call builder.WebHost.UseTcpKv()" : null,
            setsModel ? $"put {contender.Setting.ToJson()} in {(app is null ? "the appsettings.json of your own server" : "appsettings.json")}" : null,
            spinLimit is null ? null : $"set the environment variable {Contender.SpinVariable}={spinLimit}",
        ];
        return new Change(SizeOf(contender, app, setsSpinning: spinLimit is not null), Wording.List(steps.OfType<string>()));
    }

    private static int SizeOf(Contender contender, AppFacts? app, bool setsSpinning)
    {
        int spinning = setsSpinning ? Setting : 0;
        if (app is { Report.IsTransport: false })
            return Setting + spinning;

        // For an app that already runs on TcpKv, staying is a smaller change than going back to Kestrel.
        bool isOnTcpKv = app is { IsUntouched: false } && app.Report.Model != Contenders.Kestrel.Name;
        return contender.Kind == ContenderKind.Model ? (isOnTcpKv ? Setting : Dependency + spinning)
            : contender.StopsSpinning ? (isOnTcpKv ? Dependency : Setting)
            : 0;
    }
}
