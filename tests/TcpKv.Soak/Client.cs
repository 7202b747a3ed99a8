using TcpKv.Wire;

namespace TcpKv.Soak;

/// <summary>One kind of client: it connects to a listener, does its visit, pauses, and comes again. A wrong reply throws.</summary>
internal sealed record Client(string Listener, int PauseMs, Action<Peer> Visit)
{
    public static byte[] RandomBytes(int maxLength)
    {
        byte[] bytes = new byte[Random.Shared.Next(maxLength + 1)];
        Random.Shared.NextBytes(bytes);
        return bytes;
    }

    public static byte[] KvRead(ReadOnlySpan<byte> key)
    {
        Span<byte> frame = stackalloc byte[KvFrame.MaxRequestBytes];
        return [.. frame[..KvFrame.FormatRead(frame, key)]];
    }

    public static byte[] KvWrite(ReadOnlySpan<byte> key, ReadOnlySpan<byte> value)
    {
        Span<byte> frame = stackalloc byte[KvFrame.MaxRequestBytes];
        return [.. frame[..KvFrame.FormatWrite(frame, key, value)]];
    }

    public static byte[] KvResponse(ReadOnlySpan<byte> value) => [3, (byte)value.Length, .. value];

    public static byte[] CoTcpPart(uint id, CoTcpRequestCode code, ReadOnlySpan<byte> payload, bool hasMore)
    {
        byte[] part = new byte[CoTcpFrame.HeaderBytes + payload.Length];
        CoTcpFrame.FormatPart(part, id, (byte)code, payload, hasMore);
        return part;
    }

    public static byte[] IngestMessage(ulong id)
    {
        byte[] payload = RandomBytes(40), message = new byte[IngestFrame.HeaderBytes + payload.Length];
        IngestFrame.FormatMessage(message, id, payload);
        return message;
    }

    public static void AssertBytes(ReadOnlySpan<byte> expected, ReadOnlySpan<byte> actual) =>
        Assert.True(expected.SequenceEqual(actual), $"Expected {expected.Length} bytes and got {actual.Length}, which differ at byte {expected.CommonPrefixLength(actual)}.");
}
