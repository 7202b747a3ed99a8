namespace TcpKv.Cli.Load;

/// <summary>A workload's connections to one server, from this process or from others.</summary>
internal interface ILoadSession : IDisposable
{
    /// <summary>Makes requests for a time, and waits for the replies in flight.</summary>
    /// <exception cref="CliException">The load can't go on.</exception>
    Task<LoadResult> RunAsync(TimeSpan duration, CancellationToken cancellation);
}
