using System.Buffers;
using System.Text.Unicode;
using TcpKv.Cli.Load;
using TcpKv.Wire;

namespace TcpKv.Cli.Hold;

/// <summary>
/// Reads and writes of a key that no other connection uses. Each write stores a new version, so a read has one right
/// answer, and a stale value or another connection's is noticed.
/// </summary>
internal sealed class HoldConversation(byte[] key) : KvConversation
{
    private const int Missing = 0;
    private const int MaxValueBytes = 64;

    private readonly Queue<Request> _requests = new();
    private int _written = Missing;
    private int _stored = Missing;
    private bool _mayBeLost;

    // Writes that were in flight on a connection that dropped. The server may apply them at any time, or never.
    private (int First, int Last) _unconfirmedWrites = (int.MaxValue, Missing);

    public override IEnumerable<(long DueAt, int Count)> Unanswered => _requests.Select(request => (request.DueAt, 1));

    public override void WriteRequests(ArrayBufferWriter<byte> output, int count, long dueAt)
    {
        Span<byte> value = stackalloc byte[MaxValueBytes];
        for (int index = 0; index < count; index++)
        {
            bool isRead = Random.Shared.Next(3) == 0;
            Span<byte> frame = output.GetSpan(KvFrame.MaxRequestBytes);
            output.Advance(isRead ? KvFrame.FormatRead(frame, key) : KvFrame.FormatWrite(frame, key, Value(++_written, value)));
            _requests.Enqueue(new Request(isRead ? null : _written, dueAt));
        }

        InFlight += count;
    }

    /// <summary>Forgets the requests of a connection that has gone.</summary>
    public void Abandon(bool serverMayHaveRestarted)
    {
        // The range grows over drops that follow each other with no reply in between.
        if (_requests.FirstOrDefault(request => request.Writes is not null).Writes is { } first)
            _unconfirmedWrites = (_unconfirmedWrites.Last > _stored ? _unconfirmedWrites.First : first, _written);
        _mayBeLost |= serverMayHaveRestarted;
        _requests.Clear();
        InFlight = 0;
    }

    protected override long CheckOldest(KvReply reply)
    {
        Request request = _requests.Dequeue();
        if (reply.IsError)
            return request.DueAt;

        Span<byte> buffer = stackalloc byte[MaxValueBytes];
        int expected = request.Writes ?? _stored;
        _stored = reply.Payload.SequenceEqual(Value(expected, buffer)) ? expected
            : (request.Writes is null ? VersionAfterDrop(reply.Payload) : null) ?? throw WrongValue(Value(expected, buffer), reply.Payload);
        _mayBeLost = false;
        return request.DueAt;
    }

    private int? VersionAfterDrop(ReadOnlySpan<byte> value)
    {
        if (value.IsEmpty)
            return _mayBeLost ? Missing : null;

        Span<byte> buffer = stackalloc byte[MaxValueBytes];
        for (long version = _unconfirmedWrites.First; version <= _unconfirmedWrites.Last; version++)
        {
            if (value.SequenceEqual(Value((int)version, buffer)))
                return (int)version;
        }

        return null;
    }

    private ReadOnlySpan<byte> Value(int version, Span<byte> buffer)
    {
        Utf8.TryWrite(buffer, $"{key.AsSpan()}={version:x8}", out int length);
        return version == Missing ? [] : buffer[..length];
    }

    /// <param name="Writes">The version that it stores; null for a read.</param>
    private readonly record struct Request(int? Writes, long DueAt);
}
