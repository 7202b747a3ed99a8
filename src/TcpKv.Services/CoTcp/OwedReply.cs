using System.Buffers;
using TcpKv.Engine;
using TcpKv.Storage.Store;
using TcpKv.Wire;

namespace TcpKv.Services.CoTcp;

/// <summary>A reply that waits for its time or for the socket, with its payload: a copy, or a snapshot of a stored value.</summary>
internal sealed class OwedReply : IDisposable
{
    private readonly uint _id;
    private readonly CoTcpReplyCode _code;
    private readonly MessageBuffer? _copy;
    private readonly ValueReader? _value;
    private int _written;

    public OwedReply(uint id, CoTcpReplyCode code, ReadOnlySpan<byte> payload, ArrayPool<byte> pool)
    {
        (_id, _code, Length) = (id, code, payload.Length);
        if (!payload.IsEmpty)
            (_copy = new MessageBuffer(pool)).Append(payload);
    }

    /// <summary>Takes over the reader.</summary>
    public OwedReply(uint id, ValueReader value) => (_id, _code, _value, Length) = (id, CoTcpReplyCode.Ok, value, value.Length);

    public int Length { get; }

    /// <summary>A stored value counts in full: it may be replaced at any moment, and then only this reply keeps it.</summary>
    public int HeldBytes => _copy?.Capacity ?? Length;

    public bool IsWritten => _written == Length;

    public void WritePart(ref Outbox outbox)
    {
        int count = Math.Min(Length - _written, CoTcpFrame.MaxSentPayloadBytes);
        Span<byte> part = outbox.GetSpan(CoTcpFrame.HeaderBytes + count);
        Span<byte> payload = part.Slice(CoTcpFrame.HeaderBytes, count);
        _value?.Read(payload);
        _copy?.Span.Slice(_written, count).CopyTo(payload);
        _written += count;
        outbox.Advance(CoTcpFrame.FormatHeader(part, _id, (byte)_code, count, hasMore: !IsWritten));
    }

    public void Dispose()
    {
        _copy?.Dispose();
        _value?.Dispose();
    }
}
