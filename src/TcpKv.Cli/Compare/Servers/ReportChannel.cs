using System.Net;
using System.Text.Json;
using TcpKv.Engine.Diagnostics;
using TcpKv.Hook;

namespace TcpKv.Cli.Compare;

/// <summary>One line in which an engine says what runs in its process, or why that can't.</summary>
internal sealed record EngineReport(int Version, int Pid)
{
    public string? Kind { get; init; }

    public string? Model { get; init; }

    public string? Dispatch { get; init; }

    public bool InlineCompletions { get; init; }

    /// <summary>The major version of .NET. This and <see cref="SpinLimit"/> are reported from release 1.3 on.</summary>
    public int Runtime { get; init; }

    /// <summary>The limit on the thread pool's spinning that the program's runtimeconfig.json or the hook has set, if any.</summary>
    public string? SpinLimit { get; init; }

    public string? Refused { get; init; }

    public ReportedPort[] Ports { get; init; } = [];

    public bool IsTransport => Kind == "transport";

    public EngineSetting Setting => new(Model!, InlineCompletions);
}

internal sealed record ReportedPort(string Name, string EndPoint)
{
    public IPEndPoint? Address => IPEndPoint.TryParse(EndPoint, out IPEndPoint? parsed) ? parsed : null;
}

internal enum HookProgress
{
    None,
    Loaded,

    /// <summary>It has put the tool's transport under an app that had none.</summary>
    Attached,
}

/// <summary>The tool's end of <see cref="StartReport"/> and of the startup hook: files in a folder that only this user can write to.</summary>
internal sealed class ReportChannel : IDisposable
{
    private readonly DirectoryInfo _folder = Directory.CreateTempSubdirectory("tcpkv-");

    private string FilePath => Path.Combine(_folder.FullName, "reports.jsonl");

    public HookProgress Hook => File.Exists(Path.Combine(_folder.FullName, HookContract.AttachedFile)) ? HookProgress.Attached
        : File.Exists(Path.Combine(_folder.FullName, HookContract.LoadedFile)) ? HookProgress.Loaded
        : HookProgress.None;

    /// <summary>The environment variables that tell a program where to report.</summary>
    public (string Name, string Value)[] Variables =>
        [(StartReport.FileVariable, FilePath), (HookContract.FolderVariable, _folder.FullName), (HookContract.ToolVariable, $"{Environment.ProcessId}")];

    /// <exception cref="ContenderException">The program has a later TcpKv than this tool.</exception>
    public List<EngineReport> Read()
    {
        // What follows the last line end is still being written.
        List<EngineReport> reports = [.. ReadIfExists(FilePath).Split('\n')[..^1].Select(line => JsonSerializer.Deserialize<EngineReport>(line, JsonSerializerOptions.Web)!)];
        return reports.TrueForAll(report => report.Version == StartReport.Version)
            ? reports
            : throw new ContenderException("It has a later version of TcpKv than this tool. Update tcpkv.");
    }

    public AppCounters ReadCounters(int processId) => new(ReadIfExists(Path.Combine(_folder.FullName, HookContract.CountersFile + processId)));

    public void Dispose() => _folder.Delete(recursive: true);

    /// <summary>The program may be writing or replacing the file, which <c>File.ReadAllText</c> would not allow on Windows.</summary>
    private static string ReadIfExists(string path)
    {
        if (!File.Exists(path))
            return "";

        using var reader = new StreamReader(new FileStream(path, FileMode.Open, FileAccess.Read, FileShare.ReadWrite | FileShare.Delete));
        return reader.ReadToEnd();
    }
}
