namespace TcpKv.Storage.Log;

/// <summary>The records of one group commit, and whose they are.</summary>
internal sealed class CommitBatch(int capacityBytes)
{
    private byte[] _bytes = [];
    private int _length;

    public List<LogSender> Senders { get; } = [];

    public bool IsEmpty => _length == 0;

    /// <summary>An empty batch takes a run of any size, or a message larger than a batch would wait for ever.</summary>
    public bool HasRoomFor(int messageBytes) => IsEmpty || SizeWith(messageBytes) <= capacityBytes;

    public void Add(LogSender sender, DateTime receivedAt, ReadOnlySpan<byte> messages)
    {
        if (IsEmpty && _bytes.Length < SizeWith(messages.Length))
        {
            // Uninitialized, so that a quiet server touches, and pays for, only the first pages.
            _bytes = GC.AllocateUninitializedArray<byte>((int)Math.Max(capacityBytes, SizeWith(messages.Length)));
        }

        _length += LogRecord.Write(_bytes.AsSpan(_length), sender.Address, receivedAt, messages);
    }

    /// <summary>
    /// Returns the records, followed by an empty one. With that, every acknowledged record has a record after it,
    /// so damage to the newest of them can't be taken for a torn tail.
    /// </summary>
    public Span<byte> Finish(DateTime now) =>
        _bytes.AsSpan(0, _length + LogRecord.WriteCommitEnd(_bytes.AsSpan(_length), now, commitBytes: _length));

    public void Clear()
    {
        _length = 0;
        Senders.Clear();
        if (_bytes.Length > capacityBytes)
        {
            _bytes = [];
        }
    }

    private long SizeWith(int messageBytes) => (long)_length + messageBytes + (2 * LogRecord.HeaderSize);
}
