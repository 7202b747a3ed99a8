using System.Globalization;
using System.Net;
using System.Net.Sockets;
using TcpKv.Engine;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Engine.Edge.Proxy;

namespace TcpKv.Services.Options;

internal delegate bool TryParse<T>(string text, out T value);

/// <summary>The values that an option takes: how to read one, and how to describe them in help and in errors.</summary>
internal sealed record ValueSyntax<T>(string Placeholder, string Expected, TryParse<T> TryParse);

/// <summary>The kinds of value that the options use.</summary>
internal static class ValueSyntax
{
    public static ValueSyntax<int> Port { get; } = Whole(0, IPEndPoint.MaxPort) with { Placeholder = "PORT" };

    public static ValueSyntax<ListenAddress> ListenAddresses { get; } = new(
        "ENDPOINT", $"a port from 0 to {IPEndPoint.MaxPort}, HOST:PORT with an IP address or localhost, unix:PATH of up to 100 bytes, or off", TryParseListenAddress);

    public static ValueSyntax<string> Hosts { get; } = new(
        "LIST", Addresses.Expected, (string text, out string value) => Addresses.IsHostList(value = text));

    public static ValueSyntax<string> Proxies { get; } = new(
        "LIST", TrustedProxies.Expected, (string text, out string value) => TrustedProxies.TryParse(value = text, out _));

    public static ValueSyntax<ServicePortName[]> PortNames { get; } = new(
        "LIST", $"any of {string.Join(", ", Enum.GetNames<ServicePortName>())}, with commas between, or all", TryParsePortNames);

    public static ValueSyntax<bool> Boolean { get; } = new("true|false", "true or false", bool.TryParse);

    public static ValueSyntax<double> Seconds { get; } = new(
        "SECONDS",
        $"a number of seconds from 0 to {OptionRange.Seconds.Most}, such as 30 or 0.5",
        (string text, out double value) =>
            double.TryParse(text, NumberStyles.Float, CultureInfo.InvariantCulture, out value) && OptionRange.Seconds.Holds(value));

    public static ValueSyntax<IPAddress> Address { get; } = new(
        "ADDRESS", "an IP address with no port, such as 127.0.0.1, 0.0.0.0 or ::1", (string text, out IPAddress value) => Addresses.TryParse(text.Trim(), out value!));

    // "C:\temp\new.log" is valid JSON, but holds a tab and a line feed.
    public static ValueSyntax<string?> File { get; } = new(
        "FILE",
        "the path of a file (in JSON, write each backslash twice)",
        (string text, out string? value) => !string.IsNullOrWhiteSpace(value = text) && !text.Any(char.IsControl));

    public static ValueSyntax<int> Whole(OptionRange range) => Whole(range.Least, range.Most);

    public static ValueSyntax<int> Whole(int min, int max = int.MaxValue) => new(
        "N",
        $"a whole number from {min} to {max}",
        (string text, out int value) =>
            int.TryParse(text, NumberStyles.Integer, CultureInfo.InvariantCulture, out value) && value >= min && value <= max);

    // Enum.TryParse alone would also take numbers and lists of names.
    public static ValueSyntax<T> OneOf<T>(params T[] except) where T : struct, Enum => new(
        "NAME",
        $"one of {string.Join(", ", Enum.GetValues<T>().Except(except))}",
        (string text, out T value) =>
            Enum.TryParse(text, ignoreCase: true, out value) && text.Trim().All(char.IsAsciiLetter) && !except.Contains(value));

    private static bool TryParseListenAddress(string text, out ListenAddress value)
    {
        try
        {
            value = ListenAddress.Parse(text);
            return true;
        }
        catch (FormatException)
        {
            value = ListenAddress.Off;
            return false;
        }
    }

    private static bool TryParsePortNames(string text, out ServicePortName[] value)
    {
        string[] names = text.Trim().Equals("all", StringComparison.OrdinalIgnoreCase) ? Enum.GetNames<ServicePortName>() : Addresses.SplitList(text);
        value = new ServicePortName[names.Length];
        for (int index = 0; index < names.Length; index++)
        {
            if (!OneOf<ServicePortName>().TryParse(names[index], out value[index]))
                return false;
        }
        return names.Length > 0;
    }
}
