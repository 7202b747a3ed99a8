using System.Globalization;
using System.Net;
using System.Net.Sockets;

namespace TcpKv.Engine.Edge.Places;

/// <summary>
/// Where a port listens, as an operator writes it: <c>7000</c> (on <see cref="TcpServerOptions.Address"/>),
/// <c>0.0.0.0:7000</c>, <c>[::1]:7000</c>, <c>localhost:7000</c>, <c>unix:/run/app.sock</c> or <c>off</c>.
/// </summary>
internal sealed class Place
{
    private const string UnixPrefix = "unix:";
    private const string OffText = "off";

    private readonly string? _host;
    private readonly UnixDomainSocketEndPoint? _unix;

    private Place(string? host, int? port, UnixDomainSocketEndPoint? unix)
    {
        _host = host;
        Port = port;
        _unix = unix;
    }

    /// <summary>Nowhere, unless configuration gives the port a place.</summary>
    public static Place Off { get; } = new(null, null, null);

    /// <summary>Whether this is <see cref="Off"/>.</summary>
    public bool IsOff => this == Off;

    /// <summary>The TCP port, where 0 is any free one. Null for a Unix socket, and for <see cref="Off"/>.</summary>
    public int? Port { get; }

    /// <summary>Reads a place.</summary>
    /// <exception cref="FormatException">It isn't one. The message says what is expected, and reads on from "must be".</exception>
    public static Place Parse(string text)
    {
        ArgumentNullException.ThrowIfNull(text);
        text = text.Trim();
        if (text.Equals(OffText, StringComparison.OrdinalIgnoreCase)) return Off;
        if (text.StartsWith(UnixPrefix, StringComparison.OrdinalIgnoreCase)) return ParseUnix(text[UnixPrefix.Length..].Trim());

        int colon = text.LastIndexOf(':');
        if (!int.TryParse(text.AsSpan(colon + 1), NumberStyles.Integer, CultureInfo.InvariantCulture, out int port)
            || port is < 0 or > IPEndPoint.MaxPort)
        {
            throw new FormatException($"a port from 0 to {IPEndPoint.MaxPort}, HOST:PORT, unix:PATH or off");
        }
        if (colon < 0) return new Place(null, port, null);

        // Without brackets, nobody can tell whether "::1:80" has a port.
        string host = text[..colon];
        if (!Addresses.IsHost(host) || (host.Contains(':') && !host.StartsWith('[')))
            throw new FormatException("HOST:PORT with an IP address or localhost as HOST, such as 0.0.0.0:7000 or [::1]:7000");

        return new Place(host, port, null);
    }

    /// <summary>The text that <see cref="Parse"/> reads.</summary>
    public override string ToString()
    {
        if (_unix is not null) return Describe(_unix);
        if (Port is not { } port) return OffText;

        return _host is null ? port.ToString(CultureInfo.InvariantCulture) : $"{_host}:{port}";
    }

    public static Place From(int port)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(port);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(port, IPEndPoint.MaxPort);
        return new Place(null, port, null);
    }

    public static Place From(EndPoint endPoint) => endPoint switch
    {
        null => throw new ArgumentNullException(nameof(endPoint)),
        IPEndPoint { AddressFamily: AddressFamily.InterNetworkV6 } ip => new Place($"[{ip.Address}]", ip.Port, null),
        IPEndPoint ip => new Place(ip.Address.ToString(), ip.Port, null),
        DnsEndPoint name when Addresses.IsLocalhost(name.Host) => new Place(Addresses.Localhost, name.Port, null),
        UnixDomainSocketEndPoint unix => new Place(null, null, unix),
        _ => throw new ArgumentException(
            $"Can't listen on {endPoint}: give an IPEndPoint, a UnixDomainSocketEndPoint, or a DnsEndPoint for localhost.",
            nameof(endPoint)),
    };

    public static string Describe(EndPoint endPoint) => endPoint is UnixDomainSocketEndPoint ? UnixPrefix + endPoint : $"{endPoint}";

    public bool ReachesBeyondLoopback(string defaultHosts) => Port is not null
        && Addresses.SplitList(_host ?? defaultHosts).Any(host => !Addresses.IsLocalhost(host) && !IPAddress.IsLoopback(IPAddress.Parse(host)));

    /// <summary>The sockets that this place stands for, none of them bound yet.</summary>
    /// <param name="listener">The port that they are for.</param>
    /// <param name="defaultHosts">The list that a bare port number listens on.</param>
    public ListenSocket[] ToSockets(Listener listener, string defaultHosts)
    {
        if (_unix is not null) return [new ListenSocket(listener, _unix)];
        if (Port is not { } port) return [];

        var sockets = new List<ListenSocket>();
        foreach (string host in Addresses.SplitList(_host ?? defaultHosts))
        {
            bool isLocalhost = Addresses.IsLocalhost(host);
            sockets.Add(new ListenSocket(listener, new IPEndPoint(isLocalhost ? IPAddress.Loopback : IPAddress.Parse(host), port)));
            // Many containers have no IPv6.
            if (isLocalhost) sockets.Add(new ListenSocket(listener, new IPEndPoint(IPAddress.IPv6Loopback, port)) { IsOptional = true });
        }
        return [.. sockets.DistinctBy(socket => socket.EndPoint)];
    }

    private static Place ParseUnix(string path)
    {
        if (path.Length == 0 || path.Any(char.IsControl)) throw new FormatException("unix:PATH with the path of a socket file");
        try
        {
            return new Place(null, null, new UnixDomainSocketEndPoint(path));
        }
        catch (ArgumentOutOfRangeException error)
        {
            throw new FormatException("unix:PATH with a shorter path: the system takes about 100 bytes", error);
        }
        catch (PlatformNotSupportedException error)
        {
            throw new FormatException("a TCP port, since this system has no Unix sockets", error);
        }
    }
}
