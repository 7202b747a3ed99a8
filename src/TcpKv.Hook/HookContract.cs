namespace TcpKv.Hook;

/// <summary>The environment variables by which the tool instructs the hook, and the files by which the hook answers.</summary>
internal static class HookContract
{
    public const string HooksVariable = "DOTNET_STARTUP_HOOKS";

    /// <summary>The tool's process id. The engine of release 1.1 reads it too.</summary>
    public const string ToolVariable = "TCPKVTOOL_PROCESS_ID";

    /// <summary>The app's URL, if its command takes no port.</summary>
    public const string UrlVariable = "TCPKVTOOL_URL";

    /// <summary>With <see cref="KeyVariable"/>, PEM files for an app that serves HTTPS and has no default certificate.</summary>
    public const string CertificateVariable = "TCPKVTOOL_CERTIFICATE";
    public const string KeyVariable = "TCPKVTOOL_KEY";

    /// <summary>Where the hook makes an empty file for each step that it gets to.</summary>
    public const string FolderVariable = "TCPKVTOOL_FOLDER";
    public const string LoadedFile = "hook-loaded";
    public const string AttachedFile = "transport-attached";

    /// <summary>Followed by a process's id, the file in that folder that has its counters. Each line is <c>COUNTER THREAD TOTAL</c>.</summary>
    public const string CountersFile = "counters-";
    public const string RequestsCounter = "tcpkv.dispatch.requests";
    public const string CompletionsCounter = "tcpkv.dispatch.completions";

    /// <summary>The milliseconds that the runtime has spent compiling, on any thread.</summary>
    public const string CompilationCounter = "compilation";

    /// <summary>How often <see cref="CountersFile"/> is replaced.</summary>
    public static readonly TimeSpan CountersInterval = TimeSpan.FromSeconds(0.5);
}
