using System.ComponentModel;
using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Hook;

namespace TcpKv.Cli.Hook;

internal sealed class HookSettings : CommandSettings
{
    [CommandOption("--Output <DIR>")]
    [Description("The folder to write. It is made if it is missing, and an earlier hook in it is replaced.")]
    public string? Output { get; init; }

    public override ValidationResult Validate() => Flag.ToResult(string.IsNullOrWhiteSpace(Output) ? "Give --Output DIR, the folder to write the hook to." : null);
}

/// <summary><c>tcpkv hook</c>: writes the startup hook that puts TcpKv under unchanged apps, and prints the variable that turns it on.</summary>
internal sealed class HookCommand(IAnsiConsole console) : Command<HookSettings>
{
    private const string EntryFile = "TcpKv.StartupHook.dll";

    private const UnixFileMode ReadableByAll = UnixFileMode.UserRead | UnixFileMode.UserWrite | UnixFileMode.GroupRead | UnixFileMode.OtherRead;

    // The entry comes last, so that a new folder has no hook until it is complete.
    private static readonly string[] Files = ["TcpKv.Engine.dll", "TcpKv.AspNetCore.dll", "TcpKv.Hook.dll", EntryFile];

    public override int Execute(CommandContext context, HookSettings settings, CancellationToken cancellationToken)
    {
        string folder = Path.GetFullPath(settings.Output!);
        if (folder.Contains(Path.PathSeparator) || folder.Any(char.IsControl))
            throw CliException.Usage($"--Output: {HookContract.HooksVariable} can't hold a path with '{Path.PathSeparator}' or a control character in it.");
        if (Directory.CreateDirectory(folder).EnumerateFiles("*.runtimeconfig.json").Any())
            throw CliException.Usage($"--Output: {folder} holds a program, whose files the hook's could replace. Give the hook a folder of its own.");

        foreach (string file in Files)
            Replace(Path.Combine(folder, file), Path.Combine(AppContext.BaseDirectory, file));

        // The console would wrap a long line, and scripts read this one.
        console.Profile.Out.Writer.WriteLine($"{HookContract.HooksVariable}={Path.Combine(folder, EntryFile)}");
        return ExitCodes.Success;
    }

    /// <summary>Running programs have the old file mapped into memory, and would crash if it were written over.</summary>
    private static void Replace(string path, string source)
    {
        string draft = $"{path}.{Path.GetRandomFileName()}";
        try
        {
            File.Copy(source, draft);

            // An image is built by one user and run by another.
            if (!OperatingSystem.IsWindows()) File.SetUnixFileMode(draft, ReadableByAll);
            File.Move(draft, path, overwrite: true);
        }
        finally
        {
            File.Delete(draft);
        }
    }
}
