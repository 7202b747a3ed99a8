using System.Buffers;
using System.Globalization;
using System.Net;
using System.Net.Sockets;
using System.Text;
using TcpKv.Engine.Edge.Places;

namespace TcpKv.Engine.Edge.Proxy;

/// <summary>Version 1 of the PROXY header: <c>PROXY TCP4 source destination source-port destination-port\r\n</c>.</summary>
internal static class ProxyLine
{
    public const int MaxBytes = 107;

    private const int Fields = 4;
    private const int AddressFields = 2;

    private static readonly SearchValues<byte> IPv6Characters = SearchValues.Create("0123456789abcdefABCDEF:."u8);

    // If the start of an address can be finished at all, one of these finishes it.
    private static readonly string[] AddressEndings = ["", "0", ".0", "0.0", ".0.0", "0.0.0", ".0.0.0", "0.0.0.0", ":", "::"];

    /// <param name="start">The connection's first bytes, at most <see cref="MaxBytes"/> of them.</param>
    /// <param name="length">The length of the line, if it is whole.</param>
    /// <param name="client">Its source, or null for UNKNOWN.</param>
    public static OperationStatus Read(ReadOnlySpan<byte> start, out int length, out IPEndPoint? client)
    {
        length = 0;
        client = null;
        OperationStatus status = OperationStatus.InvalidData;
        if (Agrees(start, "PROXY UNKNOWN"u8)) status = ReadUnknown(start, out length);
        else if (Agrees(start, "PROXY TCP4 "u8)) status = ReadFields(start, AddressFamily.InterNetwork, out length, out client);
        else if (Agrees(start, "PROXY TCP6 "u8)) status = ReadFields(start, AddressFamily.InterNetworkV6, out length, out client);

        return status == OperationStatus.NeedMoreData && start.Length >= MaxBytes ? OperationStatus.InvalidData : status;
    }

    private static bool Agrees(ReadOnlySpan<byte> start, ReadOnlySpan<byte> prefix) => start.StartsWith(prefix) || prefix.StartsWith(start);

    private static OperationStatus ReadUnknown(ReadOnlySpan<byte> start, out int length)
    {
        int end = start.IndexOf("\r\n"u8);
        length = end + 2;
        return end < 0 ? OperationStatus.NeedMoreData : OperationStatus.Done;
    }

    private static OperationStatus ReadFields(ReadOnlySpan<byte> start, AddressFamily family, out int length, out IPEndPoint? client)
    {
        length = "PROXY TCP4 "u8.Length;
        client = null;
        IPAddress? source = null;
        int sourcePort = 0;
        for (int index = 0; index < Fields; index++)
        {
            if (start.Length <= length) return OperationStatus.NeedMoreData;

            ReadOnlySpan<byte> rest = start[length..];
            int end = rest.IndexOf(index == Fields - 1 ? (byte)'\r' : (byte)' ');
            if (end < 0)
            {
                bool canGoOn = index < AddressFields ? CanBecomeAddress(rest, family) : ParsePort(rest) is not null;
                return canGoOn ? OperationStatus.NeedMoreData : OperationStatus.InvalidData;
            }

            if (index < AddressFields)
            {
                if (ParseAddress(rest[..end], "", family) is not { } address) return OperationStatus.InvalidData;
                source ??= address;
            }
            else
            {
                if (ParsePort(rest[..end]) is not { } port) return OperationStatus.InvalidData;
                if (index == AddressFields) sourcePort = port;
            }
            length += end + 1;
        }
        if (start.Length == length) return OperationStatus.NeedMoreData;
        if (start[length] != '\n') return OperationStatus.InvalidData;

        length++;
        client = new IPEndPoint(source!, sourcePort);
        return OperationStatus.Done;
    }

    private static bool CanBecomeAddress(ReadOnlySpan<byte> start, AddressFamily family)
    {
        foreach (string ending in AddressEndings)
        {
            if (ParseAddress(start, ending, family) is not null) return true;
        }
        return false;
    }

    private static IPAddress? ParseAddress(ReadOnlySpan<byte> text, string ending, AddressFamily family) =>
        !text.ContainsAnyExcept(IPv6Characters)
        && Addresses.TryParse(Encoding.ASCII.GetString(text) + ending, out IPAddress? address)
        && address.AddressFamily == family
            ? address
            : null;

    // The protocol forbids leading zeros.
    private static ushort? ParsePort(ReadOnlySpan<byte> text) =>
        text is not [(byte)'0', _, ..]
        && !text.ContainsAnyExceptInRange((byte)'0', (byte)'9')
        && ushort.TryParse(text, NumberStyles.None, CultureInfo.InvariantCulture, out ushort port)
            ? port
            : null;
}
