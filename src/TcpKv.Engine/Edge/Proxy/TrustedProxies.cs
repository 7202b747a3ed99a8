using System.Diagnostics.CodeAnalysis;
using System.Globalization;
using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine.Edge.Proxy;

/// <summary>The peers whose connections must begin with a PROXY header.</summary>
internal sealed class TrustedProxies
{
    public const string Expected = "IP addresses, CIDR ranges or unix, with commas between, such as 10.0.0.0/8,::1";

    private const int MappedPrefixBits = 96;

    private readonly List<IPNetwork> _networks = [];

    public bool TrustsUnixSockets { get; private set; }

    public bool TrustsAnyAddress => _networks.Count > 0;

    public static TrustedProxies Parse(string? list) =>
        TryParse(list, out TrustedProxies? proxies) ? proxies : throw new ArgumentException($"TrustedProxies must be {Expected}.");

    public static bool TryParse(string? list, [NotNullWhen(true)] out TrustedProxies? proxies)
    {
        var parsed = new TrustedProxies();
        proxies = Addresses.SplitList(list ?? "").All(parsed.TryAdd) ? parsed : null;
        return proxies is not null;
    }

    /// <param name="peer">An IP address, or null if the system no longer knew it.</param>
    public bool Trusts(IPAddress? peer)
    {
        if (peer is null) return false;

        peer = peer.Unmapped();
        foreach (IPNetwork network in _networks)
        {
            if (network.Contains(peer)) return true;
        }
        return false;
    }

    private bool TryAdd(string entry)
    {
        if (entry.Equals("unix", StringComparison.OrdinalIgnoreCase))
        {
            TrustsUnixSockets = true;
            return true;
        }
        if (Addresses.IsLocalhost(entry)) return TryAdd("127.0.0.1") && TryAdd("::1");

        string[] parts = entry.Split('/', 2);
        if (!Addresses.TryParse(parts[0], out IPAddress? address)) return false;

        int allBits = address.AddressFamily == AddressFamily.InterNetwork ? 32 : 128;
        int bits = allBits;
        if (parts.Length == 2 && !int.TryParse(parts[1], NumberStyles.None, CultureInfo.InvariantCulture, out bits)) return false;
        if (bits > allBits) return false;

        bool isMapped = address.IsIPv4MappedToIPv6 && bits >= MappedPrefixBits;
        _networks.Add(isMapped ? new IPNetwork(address.MapToIPv4(), bits - MappedPrefixBits) : new IPNetwork(address, bits));
        return true;
    }
}
