using System.Globalization;
using System.Net;

namespace TcpKv.Client;

/// <summary>Where a server listens, and the name under which it takes its share of the keys.</summary>
public sealed record ServerAddress
{
    private const string UnixPrefix = "unix:";

    /// <summary>Describes one server.</summary>
    /// <param name="host">A DNS name, looked up anew for each connection, or an IP address.</param>
    /// <param name="port">The port of the protocol that the client speaks.</param>
    /// <param name="shardName">See <see cref="ShardName"/>.</param>
    public ServerAddress(string host, int port, string? shardName = null)
    {
        ArgumentException.ThrowIfNullOrWhiteSpace(host);
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(port);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(port, IPEndPoint.MaxPort);
        Host = host.Trim('[', ']').ToLowerInvariant();
        Port = port;
        ShardName = shardName ?? ToString();
    }

    private ServerAddress(string unixSocketPath, string? shardName)
    {
        Host = "localhost";
        UnixSocketPath = unixSocketPath;
        ShardName = shardName ?? ToString();
    }

    /// <summary>The DNS name or IP address, in lower case. For a Unix socket it is <c>localhost</c>.</summary>
    public string Host { get; }

    /// <summary>The TCP port, or 0 for a Unix socket.</summary>
    public int Port { get; }

    /// <summary>The socket's file, if the address is <c>unix:PATH</c>.</summary>
    public string? UnixSocketPath { get; }

    /// <summary>
    /// What <see cref="ShardMap"/> hashes: <c>host:port</c> unless one was given. Clients that reach the same servers by
    /// different hosts or ports must give them the same names, or they will send a key to different servers.
    /// </summary>
    public string ShardName { get; }

    /// <summary>Parses <c>host:port</c>, <c>[::1]:port</c> or <c>unix:PATH</c>, with an optional <c>name=</c> in front.</summary>
    /// <param name="text">The address.</param>
    /// <param name="defaultPort">The port of an address that gives none.</param>
    /// <exception cref="FormatException">The text is not such an address.</exception>
    public static ServerAddress Parse(string text, int? defaultPort = null)
    {
        ArgumentNullException.ThrowIfNull(text);
        int equals = text.TrimStart().StartsWith(UnixPrefix + '/', StringComparison.OrdinalIgnoreCase) ? -1 : text.IndexOf('=');
        string? name = equals < 0 ? null : text[..equals].Trim();
        string address = text[(equals + 1)..].Trim();
        if (name is not "" && PathOf(address) is { } path)
            return new ServerAddress(path, name);

        // The colons of an IPv6 address are not a port's, so one with a port needs brackets.
        int colon = address.LastIndexOf(':');
        bool hasPort = colon > 0 && (address[colon - 1] == ']' || address.IndexOf(':') == colon);
        string host = hasPort ? address[..colon] : address;
        if (name is "" || Uri.CheckHostName(host) == UriHostNameType.Unknown)
            throw new FormatException($"'{text}' is not a server address. Write host:port, such as localhost:7000 or [::1]:7000.");

        int? port = hasPort ? ParsePort(address[(colon + 1)..]) : defaultPort;
        return port is > 0 and <= IPEndPoint.MaxPort
            ? new ServerAddress(host, port.Value, name)
            : throw new FormatException($"'{text}' needs a port from 1 to 65535, as in localhost:7000.");
    }

    /// <summary>Parses addresses that are separated by commas, each as <see cref="Parse"/> does.</summary>
    /// <exception cref="FormatException">The list is empty, or an entry is not an address.</exception>
    public static IReadOnlyList<ServerAddress> ParseList(string text, int? defaultPort = null)
    {
        ArgumentNullException.ThrowIfNull(text);
        string[] entries = text.Split(',', StringSplitOptions.RemoveEmptyEntries | StringSplitOptions.TrimEntries);
        return entries.Length > 0
            ? Array.ConvertAll(entries, entry => Parse(entry, defaultPort))
            : throw new FormatException("The list of servers is empty. Write host:port, with commas between servers.");
    }

    /// <summary>Gives <c>host:port</c>, with brackets around an IPv6 address, or <c>unix:PATH</c>.</summary>
    public override string ToString()
    {
        if (UnixSocketPath is not null)
            return UnixPrefix + UnixSocketPath;
        return Host.Contains(':') ? $"[{Host}]:{Port}" : $"{Host}:{Port}";
    }

    // "unix:7000" is a port of a host that is called unix.
    private static string? PathOf(string address)
    {
        if (!address.StartsWith(UnixPrefix, StringComparison.OrdinalIgnoreCase))
            return null;

        string path = address[UnixPrefix.Length..];
        return path.All(char.IsAsciiDigit) ? null : path;
    }

    private static int? ParsePort(string text) =>
        int.TryParse(text, NumberStyles.None, CultureInfo.InvariantCulture, out int port) ? port : null;
}
