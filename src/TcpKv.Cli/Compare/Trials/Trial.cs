using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>One contender's time on the machine.</summary>
internal sealed record Slice(ServerUnderTest Server, TimeSpan Duration, Testbed Testbed, bool IsWarmUp)
{
    /// <summary>Load that comes first and isn't measured, while the server's caches fill and its threads wake.</summary>
    public TimeSpan LeadIn { get; init; }

    /// <summary>Receives the requests that were measured, if the tool's own client made them.</summary>
    public Action<LoadResult>? OnMeasured { get; init; }

    /// <summary>For a user's program, the CPU of this copy and of an idle one. The trial starts and stops both with its own measurement.</summary>
    public List<CpuWindow> Windows { get; init; } = [];

    public CpuMeter NewMeter() => new(Server.Process, Testbed);
}

/// <summary>What is done to a server in a slice, and how that is measured.</summary>
internal abstract class Trial
{
    /// <summary>A sentence that tells the trial from any other: two runs are compared only where it is the same.</summary>
    public abstract string Description { get; }

    public virtual LoadProtocol Protocol => LoadProtocol.Kv;

    /// <summary>The most connections that are open at once.</summary>
    public abstract int Connections { get; }

    /// <summary>Whether what a server did before would spoil the figures.</summary>
    public virtual bool NeedsNewServer => false;

    public virtual bool UsesTls => false;

    /// <summary>Whether its load can come from another machine.</summary>
    public virtual bool CanRunRemotely => false;

    /// <summary>Whether a slice costs nothing to begin, so that it may be very short.</summary>
    public virtual bool SuitsShortSlices => false;

    /// <summary>About how long a slice takes, with connecting and closing.</summary>
    public virtual double EstimateSeconds(double sliceSeconds) => sliceSeconds + 0.05 + (Connections / 15_000.0);

    /// <exception cref="ContenderException">The server gave a wrong reply, or lost a connection.</exception>
    public abstract Task<Reading> RunAsync(Slice slice, CancellationToken cancellation);
}
