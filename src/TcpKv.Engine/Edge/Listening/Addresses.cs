using System.Diagnostics.CodeAnalysis;
using System.Net;
using System.Net.Sockets;

namespace TcpKv.Engine.Edge.Listening;

/// <summary>Reads IP addresses as people mean them.</summary>
internal static class Addresses
{
    public const string Localhost = "localhost";
    public const string Expected = "an IP address with no port, or localhost, or several with commas between, such as 127.0.0.1, 0.0.0.0 or ::1";

    public static bool IsLocalhost(string host) => host.Equals(Localhost, StringComparison.OrdinalIgnoreCase);

    public static string[] SplitList(string list) =>
        list.Split(',', StringSplitOptions.TrimEntries | StringSplitOptions.RemoveEmptyEntries);

    /// <summary>Whether it is one or more addresses, or localhost, with commas between.</summary>
    public static bool IsHostList(string? list) =>
        SplitList(list ?? "") is { Length: > 0 } hosts && hosts.All(IsHost);

    public static bool IsHost(string host) => IsLocalhost(host) || TryParse(host, out _);

    // IPAddress.TryParse alone reads "7000" and "10.1" as addresses and "010.0.0.1" as octal, and drops the port of "[::1]:80".
    public static bool TryParse(string text, [NotNullWhen(true)] out IPAddress? address)
    {
        if (!IPAddress.TryParse(text, out address)) return false;

        return address.AddressFamily == AddressFamily.InterNetwork
            ? address.ToString() == text
            : !text.Contains("]:", StringComparison.Ordinal);
    }

    /// <summary>A socket for both families reports an IPv4 peer as ::ffff:a.b.c.d.</summary>
    public static IPAddress Unmapped(this IPAddress address) => address.IsIPv4MappedToIPv6 ? address.MapToIPv4() : address;
}
