using System.Net;
using System.Net.Sockets;
using System.Text.RegularExpressions;

namespace TcpKv.Cli.Compare;

/// <summary>The free ports of one copy of an app: <c>{port}</c>, which gets the load, and any of <c>{port2}</c> and so on in its command.</summary>
internal sealed partial class AppPorts
{
    public const string Main = "{port}";

    private readonly Dictionary<string, int> _ports = [];

    public AppPorts(IPAddress address, IEnumerable<string> words)
    {
        // All are held at once, or the system could give one out twice.
        List<Socket> held = [];
        foreach (string name in NamedIn(words).Union([Main]))
        {
            held.Add(new Socket(address.AddressFamily, SocketType.Stream, ProtocolType.Tcp));
            held[^1].Bind(new IPEndPoint(address, 0));
            _ports[name] = ((IPEndPoint)held[^1].LocalEndPoint!).Port;
        }
        held.ForEach(socket => socket.Dispose());
        EndPoint = new IPEndPoint(address, _ports[Main]);
    }

    public IPEndPoint EndPoint { get; }

    public static IEnumerable<string> NamedIn(IEnumerable<string> words) => words.SelectMany(word => Placeholder().Matches(word)).Select(match => match.Value);

    public string[] Fill(IEnumerable<string> words) =>
        [.. words.Select(word => Placeholder().Replace(word, match => $"{_ports[match.Value]}").Replace("{address}", $"{EndPoint.Address}"))];

    [GeneratedRegex(@"\{port[0-9]{0,2}\}")]
    private static partial Regex Placeholder();
}
