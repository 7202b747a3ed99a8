using TcpKv.Cli.Load;

namespace TcpKv.Cli.Compare;

/// <summary>The suites that <c>--Suite</c> can name.</summary>
internal static class Suites
{
    private const string All = "All";

    /// <exception cref="CliException">A name is unknown.</exception>
    public static List<Suite> Choose(IReadOnlyList<string> names, LoadProtocol? protocol)
    {
        if (names.Count == 0)
            return [new WorkloadSuite(protocol ?? LoadProtocol.Kv)];

        List<Suite> usual =
        [
            new WorkloadSuite(LoadProtocol.Kv), new ConnectionsSuite(), new PipeliningSuite(), new OptionsSuite(),
            new LatencySuite(), new CoTcpSuite(), new OvertakingSuite(), new IngestSuite(), new HeartbeatSuite(),
            new TlsSuite(), new LargeValuesSuite(), new FanOutSuite(),
        ];

        // Scale takes gigabytes and most of the machine's ports, so it runs only when asked for by name.
        List<Suite> known = [.. usual, new ScaleSuite()];
        return [.. names.SelectMany(name => Is(name, All) ? usual : [known.Find(suite => Is(name, suite.Name)) ?? throw Unknown(name, known)]).Distinct()];
    }

    private static bool Is(string given, string name) => given.Equals(name, StringComparison.OrdinalIgnoreCase);

    private static CliException Unknown(string name, List<Suite> known) =>
        CliException.Usage($"--Suite: there is no suite '{name}'. Choose from {string.Join(", ", known.Select(suite => suite.Name))} and {All}.");
}
