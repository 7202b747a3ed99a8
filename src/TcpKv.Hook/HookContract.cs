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
}
