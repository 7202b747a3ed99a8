using System.Buffers;
using System.Globalization;
using System.Net;
using System.Net.Sockets;
using System.Text;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine.Edge.Proxy;

/// <summary>Version 1 of the PROXY header: <c>PROXY TCP4 source destination source-port destination-port\r\n</c>.</summary>
/// <remarks>
/// The protocol wants both addresses in the family that the line names. nginx names the client's family, and then writes
/// the address that it listens on as it is: of the other family, or <c>unix:PATH</c>. Others leave an IPv4 client under TCP6.
/// </remarks>
internal static class ProxyLine
{
    public const int MaxBytes = 107;

    private const int Source = 0;
    private const int Destination = 1;
    private const int SourcePort = 2;
    private const int DestinationPort = 3;

    private static readonly ProxyInfo Unknown = new(null, null, []);
    private static readonly SearchValues<byte> IPv6Characters = SearchValues.Create("0123456789abcdefABCDEF:."u8);

    // If the start of an address can be finished at all, one of these finishes it.
    private static readonly string[] AddressEndings = ["", "0", ".0", "0.0", ".0.0", "0.0.0", ".0.0.0", "0.0.0.0", ":", "::"];

    /// <param name="start">The connection's first bytes, at most <see cref="MaxBytes"/> of them.</param>
    /// <param name="length">The length of the line, if it is whole.</param>
    /// <param name="info">What it says, if it is whole.</param>
    public static OperationStatus Read(ReadOnlySpan<byte> start, out int length, out ProxyInfo? info)
    {
        length = 0;
        info = Unknown;
        OperationStatus status = OperationStatus.InvalidData;
        if (Agrees(start, "PROXY UNKNOWN"u8)) status = ReadUnknown(start, out length);
        else if (Agrees(start, "PROXY TCP4 "u8)) status = ReadFields(start, isIPv4: true, out length, out info);
        else if (Agrees(start, "PROXY TCP6 "u8)) status = ReadFields(start, isIPv4: false, out length, out info);

        return status == OperationStatus.NeedMoreData && start.Length >= MaxBytes ? OperationStatus.InvalidData : status;
    }

    private static bool Agrees(ReadOnlySpan<byte> start, ReadOnlySpan<byte> prefix) => start.StartsWith(prefix) || prefix.StartsWith(start);

    private static OperationStatus ReadUnknown(ReadOnlySpan<byte> start, out int length)
    {
        int end = start.IndexOf("\r\n"u8);
        length = end + 2;
        return end < 0 ? OperationStatus.NeedMoreData : OperationStatus.Done;
    }

    private static OperationStatus ReadFields(ReadOnlySpan<byte> start, bool isIPv4, out int length, out ProxyInfo? info)
    {
        length = "PROXY TCP4 "u8.Length;
        info = null;
        Span<Range> fields = stackalloc Range[DestinationPort + 1];
        for (int index = Source; index <= DestinationPort; index++)
        {
            if (start.Length <= length) return OperationStatus.NeedMoreData;

            ReadOnlySpan<byte> rest = start[length..];
            int end = rest.IndexOf(index == DestinationPort ? (byte)'\r' : (byte)' ');
            if (!Fits(end < 0 ? rest : rest[..end], index, isIPv4, isWhole: end >= 0)) return OperationStatus.InvalidData;
            if (end < 0) return OperationStatus.NeedMoreData;

            fields[index] = length..(length + end);
            length += end + 1;
        }
        if (start.Length == length) return OperationStatus.NeedMoreData;
        if (start[length] != '\n') return OperationStatus.InvalidData;

        length++;
        info = new ProxyInfo(
            ToEndPoint(start[fields[Source]], start[fields[SourcePort]]), ToEndPoint(start[fields[Destination]], start[fields[DestinationPort]]), []);
        return OperationStatus.Done;
    }

    /// <summary>Whether the text is that field, or can still become it.</summary>
    private static bool Fits(ReadOnlySpan<byte> text, int field, bool isIPv4, bool isWhole)
    {
        if (field >= SourcePort) return ParsePort(text) is not null;
        if (field == Destination && (isWhole ? text.StartsWith("unix:"u8) : Agrees(text, "unix:"u8))) return !text.ContainsAnyInRange((byte)0, (byte)0x1F);

        foreach (string ending in isWhole ? AddressEndings.AsSpan(0, 1) : AddressEndings)
        {
            if (ParseAddress(text, ending) is { } address && !(field == Source && isIPv4 && address.AddressFamily != AddressFamily.InterNetwork)) return true;
        }
        return false;
    }

    private static IPEndPoint? ToEndPoint(ReadOnlySpan<byte> address, ReadOnlySpan<byte> port) =>
        ParseAddress(address, "") is { } parsed ? new IPEndPoint(parsed.Unmapped(), ParsePort(port)!.Value) : null;

    private static IPAddress? ParseAddress(ReadOnlySpan<byte> text, string ending) =>
        !text.ContainsAnyExcept(IPv6Characters) && Addresses.TryParse(Encoding.ASCII.GetString(text) + ending, out IPAddress? address) ? address : null;

    // The protocol forbids leading zeros.
    private static ushort? ParsePort(ReadOnlySpan<byte> text) =>
        text is not [(byte)'0', _, ..]
        && !text.ContainsAnyExceptInRange((byte)'0', (byte)'9')
        && ushort.TryParse(text, NumberStyles.None, CultureInfo.InvariantCulture, out ushort port)
            ? port
            : null;
}
