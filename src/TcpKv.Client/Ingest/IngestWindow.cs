using TcpKv.Wire;

namespace TcpKv.Client;

/// <summary>The unacknowledged messages, oldest first, as they go on the wire. Not thread-safe.</summary>
internal sealed class IngestWindow
{
    private byte[] _bytes = [];
    private int _start;
    private int _sentBytes;

    public int Bytes { get; private set; }

    /// <summary>How many messages were ever added.</summary>
    public long Added { get; private set; }

    /// <summary>How many of those have been acknowledged.</summary>
    public long Acknowledged { get; private set; }

    /// <summary>How many have left the window, acknowledged or dropped. They are always the oldest.</summary>
    public long Removed { get; private set; }

    /// <summary>The oldest message's frame. The window must not be empty.</summary>
    public ReadOnlySpan<byte> Oldest => _bytes.AsSpan(_start, IngestFrame.ParseMessage(_bytes.AsSpan(_start, Bytes), out _, out _));

    public bool HasSent => _sentBytes > 0;

    public bool HasUnsent => _sentBytes < Bytes;

    public void Add(ulong id, ReadOnlySpan<byte> payload)
    {
        int size = IngestFrame.HeaderBytes + payload.Length;
        if (_bytes.Length - _start - Bytes < size)
            MakeRoom(size);

        Bytes += IngestFrame.FormatMessage(_bytes.AsSpan(_start + Bytes), id, payload);
        Added++;
    }

    /// <summary>Copies the next bytes to send, and returns how many.</summary>
    public int TakeUnsent(Span<byte> destination)
    {
        int count = Math.Min(destination.Length, Bytes - _sentBytes);
        _bytes.AsSpan(_start + _sentBytes, count).CopyTo(destination);
        _sentBytes += count;
        return count;
    }

    /// <summary>Makes every message unsent again, for a new connection.</summary>
    public void Rewind() => _sentBytes = 0;

    /// <summary>Drops the messages covered. Returns false, and drops none, unless they were all sent and the last has this id.</summary>
    public bool TryAcknowledge(IngestAck ack)
    {
        ReadOnlySpan<byte> sent = _bytes.AsSpan(_start, _sentBytes);
        int covered = 0;
        ulong lastId = 0;
        for (long count = 0; count <= ack.Skipped; count++)
        {
            int size = IngestFrame.ParseMessage(sent[covered..], out lastId, out _);
            if (size == 0)
                return false;

            covered += size;
        }

        if (lastId != ack.Id)
            return false;

        Acknowledged += ack.Skipped + 1L;
        _sentBytes -= covered;
        Remove(ack.Skipped + 1L, covered);
        return true;
    }

    /// <summary>Drops the oldest message unacknowledged. Its connection must have ended.</summary>
    public void DropOldest()
    {
        Rewind();
        Remove(count: 1, Oldest.Length);
    }

    private void Remove(long count, int bytes)
    {
        Removed += count;
        Bytes -= bytes;
        _start = Bytes == 0 ? 0 : _start + bytes;
    }

    // Half of the array is left free, so that each byte is moved about once however full the window stays.
    private void MakeRoom(int size)
    {
        int wanted = (2 * Bytes) + size;
        byte[] target = wanted <= _bytes.Length ? _bytes : new byte[wanted];
        _bytes.AsSpan(_start, Bytes).CopyTo(target);
        (_bytes, _start) = (target, 0);
    }
}
