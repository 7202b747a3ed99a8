namespace TcpKv.Cli;

/// <summary>The tool's exit statuses.</summary>
internal static class ExitCodes
{
    public const int Success = 0;
    public const int Failure = 1;
    public const int Usage = 2;
    public const int Interrupted = 130;
}

/// <summary>An error that the user can act on: its message is printed as plain text, with no stack trace.</summary>
internal sealed class CliException(string message, int exitCode = ExitCodes.Failure) : Exception(message)
{
    public int ExitCode { get; } = exitCode;

    /// <summary>A flag or argument is wrong. The message names it.</summary>
    public static CliException Usage(string message) => new(message, ExitCodes.Usage);
}
