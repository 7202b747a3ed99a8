using System.Globalization;
using System.Net;
using System.Net.Sockets;

namespace TcpKv.Engine.Edge.Listening;

/// <summary>
/// Where a port listens, as an operator writes it: <c>7000</c> (on <see cref="TcpServerOptions.Address"/>),
/// <c>0.0.0.0:7000</c>, <c>[::1]:7000</c>, <c>localhost:7000</c>, <c>unix:/run/app.sock</c> or <c>off</c>. It can also stand for
/// sockets that are bound already.
/// </summary>
internal sealed class ListenAddress
{
    private const string UnixPrefix = "unix:";
    private const string OffText = "off";

    private readonly string? _host;
    private readonly UnixDomainSocketEndPoint? _unix;
    private readonly BoundSocket[] _bound = [];

    private ListenAddress(BoundSocket[] bound) => _bound = bound;

    private ListenAddress(string? host, int? port, UnixDomainSocketEndPoint? unix)
    {
        _host = host;
        Port = port;
        _unix = unix;
    }

    /// <summary>Nowhere, unless configuration gives the port an address.</summary>
    public static ListenAddress Off { get; } = new(null, null, null);

    /// <summary>Whether this is <see cref="Off"/>.</summary>
    public bool IsOff => this == Off;

    /// <summary>The TCP port, where 0 is any free one. Null for a Unix socket, for one that is bound already, and for <see cref="Off"/>.</summary>
    public int? Port { get; }

    /// <summary>Reads an address.</summary>
    /// <exception cref="FormatException">It isn't one. The message says what is expected, and reads on from "must be".</exception>
    public static ListenAddress Parse(string text)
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
        if (colon < 0) return new ListenAddress(null, port, null);

        // Without brackets, nobody can tell whether "::1:80" has a port.
        string host = text[..colon];
        if (!Addresses.IsHost(host) || (host.Contains(':') && !host.StartsWith('[')))
            throw new FormatException("HOST:PORT with an IP address or localhost as HOST, such as 0.0.0.0:7000 or [::1]:7000");

        return new ListenAddress(host, port, null);
    }

    /// <summary>The text that <see cref="Parse"/> reads.</summary>
    public override string ToString()
    {
        if (_bound.Length > 0) return string.Join(',', _bound.Select(socket => Describe(socket.EndPoint)));
        if (_unix is not null) return Describe(_unix);
        if (Port is not { } port) return OffText;

        return _host is null ? port.ToString(CultureInfo.InvariantCulture) : $"{_host}:{port}";
    }

    public static ListenAddress From(int port)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(port);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(port, IPEndPoint.MaxPort);
        return new ListenAddress(null, port, null);
    }

    public static ListenAddress From(EndPoint endPoint) => endPoint switch
    {
        null => throw new ArgumentNullException(nameof(endPoint)),
        IPEndPoint { AddressFamily: AddressFamily.InterNetworkV6 } ip => new ListenAddress($"[{ip.Address}]", ip.Port, null),
        IPEndPoint ip => new ListenAddress(ip.Address.ToString(), ip.Port, null),
        DnsEndPoint name when Addresses.IsLocalhost(name.Host) => new ListenAddress(Addresses.Localhost, name.Port, null),
        UnixDomainSocketEndPoint unix => new ListenAddress(null, null, unix),
        _ => throw new ArgumentException(
            $"Can't listen on {endPoint}: give an IPEndPoint, a UnixDomainSocketEndPoint, or a DnsEndPoint for localhost.",
            nameof(endPoint)),
    };

    /// <exception cref="ArgumentException">Some are Unix sockets and some aren't.</exception>
    public static ListenAddress From(params BoundSocket[] sockets) => sockets.DistinctBy(socket => socket.EndPoint is IPEndPoint).Count() == 1
        ? new ListenAddress(sockets)
        : throw new ArgumentException("A port's sockets must be all TCP or all Unix sockets.");

    public static ListenAddress From(Socket inherited)
    {
        ArgumentNullException.ThrowIfNull(inherited);
        return From(new InheritedSocket(inherited));
    }

    public static string Describe(EndPoint endPoint) => endPoint is UnixDomainSocketEndPoint ? UnixPrefix + endPoint : $"{endPoint}";

    public bool ReachesBeyondLoopback(string defaultHosts) => Port is null
        ? _bound.Any(socket => socket.EndPoint is IPEndPoint ip && !IPAddress.IsLoopback(ip.Address))
        : Addresses.SplitList(_host ?? defaultHosts).Any(host => !Addresses.IsLocalhost(host) && !IPAddress.IsLoopback(IPAddress.Parse(host)));

    /// <summary>The sockets that this address stands for, none of them opened yet.</summary>
    /// <param name="listener">The port that they are for.</param>
    /// <param name="defaultHosts">The list that a bare port number listens on.</param>
    public ListenSocket[] ToSockets(Listener listener, string defaultHosts)
    {
        if (_bound.Length > 0) return [.. _bound.Select(socket => new ListenSocket(listener, socket.EndPoint, socket))];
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

    private static ListenAddress ParseUnix(string path)
    {
        if (path.Length == 0 || path.Any(char.IsControl)) throw new FormatException("unix:PATH with the path of a socket file");
        try
        {
            return new ListenAddress(null, null, new UnixDomainSocketEndPoint(path));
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
