using TcpKv.Cli.Load;

namespace TcpKv.Cli.Compare;

/// <summary>How many connections to hold, and how they are shared among pairs of a server and a client process.</summary>
internal sealed record ScalePlan(int Connections, int Pairs, double Rate)
{
    /// <summary>ThreadPerConnection's ceiling over all its processes, so that it can't exhaust the machine's threads.</summary>
    public const int MaxThreads = 10_000;

    private const int MaxPairs = 128;
    private const int DefaultConnections = 100_000;
    private const int QuickConnections = 10_000;

    /// <summary>A rate that the slowest contender can carry on one core, with room to spare.</summary>
    private const int RatePerCore = 10_000;

    /// <summary>More descriptors than a server or a client needs besides its connections.</summary>
    private const int SpareFiles = 1000;

    /// <summary>The open-file limit that is assumed where it can't be read. It fits the usual limits of macOS and the port range of Windows.</summary>
    private const int AssumedOpenFiles = 10_000;

    /// <summary>Linux finds a free port quickly only while under half of the range is taken.</summary>
    private const int ConnectionsPerSource = 4000;

    /// <summary>After a storm, a server may spend many seconds on the old connections before it answers a new one.</summary>
    public double ConnectTimeoutSeconds { get; init; } = 5 + (Connections / 5000);

    /// <exception cref="CliException">A flag doesn't fit the suite, or the open-file limit is far too low.</exception>
    public static ScalePlan For(CompareSettings settings, CorePlan cores, long? openFiles)
    {
        var usual = new Workload { Connections = settings.Quick ? QuickConnections : DefaultConnections };
        Workload asked = settings.ApplyTo(usual);
        if (asked with { Connections = usual.Connections, Rate = null } != usual || settings.Rounds > 1)
            throw CliException.Usage("The Scale suite runs one round, and takes its workload from --Connections, --Rate and --DurationSeconds alone.");

        int connections = asked.Connections;
        long perProcess = Math.Max(1, (openFiles ?? AssumedOpenFiles) - SpareFiles);
        int pairs = (int)((connections - 1) / perProcess) + 1;
        if (pairs > MaxPairs)
        {
            throw new CliException(
                $"With {openFiles ?? AssumedOpenFiles:N0} open files a process, {connections:N0} connections need over {MaxPairs} servers. " +
                $"Raise the limit (ulimit -n {connections + SpareFiles}), or lower --Connections.");
        }

        // A client process makes its load on one thread.
        int usableCores = Math.Min(pairs, Math.Min(cores.ServerCount, cores.LoadCount));
        return new ScalePlan(connections, pairs, settings.Rate ?? Math.Min(connections, RatePerCore * usableCores));
    }

    /// <summary>The flags of one pair's client, except for its server and duration.</summary>
    public string[] ClientArguments(int pair)
    {
        int share = (Connections + Pairs - 1 - pair) / Pairs;
        int sources = ((share - 1) / ConnectionsPerSource) + 1;
        return
        [
            "--Connections", $"{share}",
            "--Rate", $"{Rate * share / Connections}",
            "--ConnectRate", $"{Flag.ConnectRate.Most}",
            "--ConnectTimeoutSeconds", $"{ConnectTimeoutSeconds}",

            // Only Linux takes every 127.x.y.z as its own without being told.
            .. OperatingSystem.IsLinux() ? ["--SourceAddresses", string.Join(',', Enumerable.Range(0, sources).Select(Source))] : Array.Empty<string>(),
        ];

        static string Source(int index) => $"127.0.{index / 250}.{(index % 250) + 1}";
    }
}
