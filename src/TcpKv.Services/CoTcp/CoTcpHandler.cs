using System.Buffers;
using System.Runtime.CompilerServices;
using TcpKv.Engine;
using TcpKv.Storage.Store;
using TcpKv.Wire;

namespace TcpKv.Services.CoTcp;

/// <summary>
/// One CoTCP connection. A request takes effect as its last part arrives. If the request and its reply are each a single
/// part, and the reply isn't delayed, the handler allocates nothing. Only the other requests need state.
/// </summary>
internal sealed class CoTcpHandler(CoTcpSettings settings) : FrameHandler, IDisposable
{
    private const int MaxBatch = 32;
    private const int UsualValueBytes = 256;

    private UnfinishedMessages? _unfinished;
    private ReplyScheduler? _scheduler;
    private ReadCounts _reads;
    private bool _hasClosed;

    private KeyValueStore Store => settings.Store;

    private ReplyScheduler Scheduler => _scheduler ??= new ReplyScheduler(settings);

    private bool IsDelayed => settings.ResponseDelay != TimeSpan.Zero;

    [SkipLocalsInit]
    public override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        Span<ulong> hashes = stackalloc ulong[MaxBatch];
        hashes = hashes[..Prefetch(input, hashes)];
        if (hashes.IsEmpty && CoTcpFrame.ParsePart(input, out CoTcpPart empty) == OperationStatus.InvalidData)
        {
            Close(empty.Id, "The body length is 0, but a body starts with a code."u8, ref outbox);
            return input.Length;
        }

        int used = 0;
        foreach (ulong hash in hashes)
        {
            CoTcpFrame.ParsePart(input[used..], out CoTcpPart part);
            if (part.HasMore || _unfinished?.TryGet(part.Id, out _) == true)
                Join(part, ref outbox);
            else if (!TryExecute(part.Id, part.Code, part.Payload, hash, mayWait: true, ref outbox))
                break;
            used += part.Length;

            if (outbox.IsFull || _scheduler is { IsFull: true } || _hasClosed)
                break;
        }

        _reads.MoveTo(Store.Counters);
        ReportHeldBytes(ref outbox);
        return used;
    }

    public override void OnTimer(ref Outbox outbox)
    {
        Scheduler.WriteDueReplies(ref outbox);
        ReportHeldBytes(ref outbox);
    }

    public override void OnWritable(ref Outbox outbox)
    {
        Scheduler.WriteNextParts(ref outbox);
        ReportHeldBytes(ref outbox);
    }

    public override void OnFinish(ref Outbox outbox)
    {
        _unfinished?.Dispose();
        ReportHeldBytes(ref outbox);
    }

    public void Dispose()
    {
        _unfinished?.Dispose();
        _scheduler?.Dispose();
    }

    private void ReportHeldBytes(ref Outbox outbox) => outbox.HeldBytes = (_unfinished?.HeldBytes ?? 0) + (_scheduler?.HeldBytes ?? 0);

    /// <summary>
    /// Hashes the keys of the whole parts at the start of the input, and returns the number of parts. A look-up misses
    /// the cache twice, on the index and then on the entry; asking for a batch's memory first lets those misses overlap.
    /// </summary>
    private int Prefetch(ReadOnlySpan<byte> input, Span<ulong> hashes)
    {
        int count = 0;
        for (; count < hashes.Length && CoTcpFrame.ParsePart(input, out CoTcpPart part) == OperationStatus.Done; count++)
        {
            Store.PrefetchSlot(hashes[count] = HashOfKey(part.Payload));
            input = input[part.Length..];
        }

        if (count > 1)
        {
            foreach (ulong hash in hashes[..count])
                Store.PrefetchEntry(hash);
        }

        return count;
    }

    private ulong HashOfKey(ReadOnlySpan<byte> payload) => CoTcpFrame.TrySplitKey(payload, out ReadOnlySpan<byte> key, out _) ? Store.Hash(key) : 0;

    private void Join(CoTcpPart part, ref Outbox outbox)
    {
        _unfinished ??= new UnfinishedMessages(settings.Buffers);
        if (!_unfinished.TryGet(part.Id, out UnfinishedMessages.Message? message))
        {
            if (_unfinished.Count == CoTcpSettings.MaxUnfinishedMessages)
            {
                Close(part.Id, "Too many messages are unfinished on this connection. Finish some before beginning more."u8, ref outbox);
                return;
            }

            message = _unfinished.Begin(part);
        }

        if (!message.IsRefused)
            Extend(_unfinished, message, part, ref outbox);
        if (!part.HasMore)
            _unfinished.Remove(part.Id);
    }

    private void Extend(UnfinishedMessages unfinished, UnfinishedMessages.Message message, CoTcpPart part, ref Outbox outbox)
    {
        ReadOnlySpan<byte> start = message.Payload.Length > 0 ? message.Payload.Span : part.Payload;
        ReadOnlySpan<byte> fault = part.Code == message.Code
            ? FindFault(message.Code, start, message.Payload.Length + part.Payload.Length)
            : "The code changes between the parts of this message."u8;
        if (!fault.IsEmpty)
        {
            unfinished.Refuse(message);
            outbox.CountRequests(1);
            Reply(part.Id, CoTcpReplyCode.Error, fault, ref outbox);
        }
        else if (part.HasMore && unfinished.Bytes + part.Payload.Length > settings.MaxUnfinishedBytes)
        {
            Close(part.Id, "The unfinished messages on this connection take too many bytes. Send fewer large ones at a time."u8, ref outbox);
        }
        else
        {
            unfinished.Append(message, part.Payload);
            if (!part.HasMore)
                TryExecute(part.Id, message.Code, message.Payload.Span, HashOfKey(message.Payload.Span), mayWait: false, ref outbox);
        }
    }

    /// <summary>Checks a message by its start and its length so far. Returns why it must be refused, or an empty span if it may be served.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private ReadOnlySpan<byte> FindFault(byte code, ReadOnlySpan<byte> start, int length)
    {
        int bytesAfterKey = start.IsEmpty ? 0 : length - 1 - start[0];
        return (CoTcpRequestCode)code switch
        {
            CoTcpRequestCode.Read or CoTcpRequestCode.Delete or CoTcpRequestCode.Touch =>
                bytesAfterKey > 0 ? "There are spare bytes after the key."u8 : default,
            CoTcpRequestCode.Write => bytesAfterKey > settings.MaxValueBytes ? settings.TooLargeMessage : null,
            CoTcpRequestCode.WriteExpiring =>
                bytesAfterKey - CoTcpFrame.ExpiryBytes > settings.MaxValueBytes ? settings.TooLargeMessage : null,
            CoTcpRequestCode.Echo => length > settings.MaxValueBytes ? settings.TooLargeMessage : null,
            _ => "Unknown code: a CoTCP request is 1 (READ), 2 (WRITE), 3 (DELETE), 4 (ECHO), 5 (WRITE_EXPIRING) or 6 (TOUCH)."u8,
        };
    }

    /// <summary>Carries out a request. If it reads a large value while memory is short, and it may wait, this does nothing and returns false.</summary>
    private bool TryExecute(uint id, byte code, ReadOnlySpan<byte> payload, ulong hash, bool mayWait, ref Outbox outbox)
    {
        bool isDone = true;
        if (FindFault(code, payload, payload.Length) is { IsEmpty: false } fault)
            Reply(id, CoTcpReplyCode.Error, fault, ref outbox);
        else if (code == (byte)CoTcpRequestCode.Echo)
            Reply(id, CoTcpReplyCode.Ok, payload, ref outbox);
        else if (!CoTcpFrame.TrySplitKey(payload, out ReadOnlySpan<byte> key, out ReadOnlySpan<byte> rest))
            Reply(id, CoTcpReplyCode.Error, "The payload ends before the key does."u8, ref outbox);
        else if (code == (byte)CoTcpRequestCode.Read)
            isDone = TryRead(id, hash, key, mayWait, ref outbox);
        else if (code == (byte)CoTcpRequestCode.Write)
            ReplyToWrite(id, Store.TryWrite(hash, key, rest), ref outbox);
        else if (code == (byte)CoTcpRequestCode.WriteExpiring)
            WriteExpiring(id, hash, key, rest, ref outbox);
        else if (code == (byte)CoTcpRequestCode.Touch)
            Reply(id, Store.Touch(hash, key) ? CoTcpReplyCode.Ok : CoTcpReplyCode.NotFound, default, ref outbox);
        else
            Reply(id, Store.Delete(key) ? CoTcpReplyCode.Ok : CoTcpReplyCode.NotFound, default, ref outbox);

        if (isDone)
            outbox.CountRequests(1);
        return isDone;
    }

    private void WriteExpiring(uint id, ulong hash, ReadOnlySpan<byte> key, ReadOnlySpan<byte> afterKey, ref Outbox outbox)
    {
        if (CoTcpFrame.TrySplitExpiry(afterKey, out CoTcpExpiry expiry, out ReadOnlySpan<byte> value))
            ReplyToWrite(id, Store.TryWrite(hash, key, value, new Expiry(expiry.LifetimeMs, expiry.SlidingMs)), ref outbox);
        else
            Reply(id, CoTcpReplyCode.Error, "The payload ends before the lifetime and the sliding time do: each has 8 bytes."u8, ref outbox);
    }

    private void ReplyToWrite(uint id, bool isStored, ref Outbox outbox)
    {
        if (isStored)
            Reply(id, CoTcpReplyCode.Ok, default, ref outbox);
        else
            Reply(id, CoTcpReplyCode.Error, KeyValueStore.FullMessage, ref outbox);
    }

    private bool TryRead(uint id, ulong hash, ReadOnlySpan<byte> key, bool mayWait, ref Outbox outbox)
    {
        if (!IsDelayed && TryReadIntoOutbox(id, hash, key, ref outbox))
            return true;

        ValueReader? value = Store.Open(key);
        ReportHeldBytes(ref outbox);
        if (mayWait && value is { Length: > CoTcpFrame.MaxSentPayloadBytes } && !outbox.TryGrow())
        {
            value.Dispose();
            return false;
        }

        _reads.Note(isHit: value is not null);
        if (value is not null)
            Scheduler.Add(new OwedReply(id, value), ref outbox);
        else
            Reply(id, CoTcpReplyCode.NotFound, default, ref outbox);
        return true;
    }

    private bool TryReadIntoOutbox(uint id, ulong hash, ReadOnlySpan<byte> key, ref Outbox outbox)
    {
        // The value's length is known only once it has been looked up, and may change before the next try.
        for (int length = UsualValueBytes; length <= CoTcpFrame.MaxSentPayloadBytes;)
        {
            Span<byte> part = outbox.GetSpan(CoTcpFrame.HeaderBytes + length);
            Span<byte> room = part[CoTcpFrame.HeaderBytes..Math.Min(part.Length, CoTcpFrame.HeaderBytes + CoTcpFrame.MaxSentPayloadBytes)];
            length = Store.Read(hash, key, room);
            if (length <= room.Length)
            {
                CoTcpReplyCode code = length == KeyValueStore.Missing ? CoTcpReplyCode.NotFound : CoTcpReplyCode.Ok;
                outbox.Advance(CoTcpFrame.FormatHeader(part, id, (byte)code, Math.Max(length, 0)));
                _reads.Note(isHit: code == CoTcpReplyCode.Ok);
                return true;
            }
        }

        return false;
    }

    private void Reply(uint id, CoTcpReplyCode code, ReadOnlySpan<byte> payload, ref Outbox outbox)
    {
        if (IsDelayed || payload.Length > CoTcpFrame.MaxSentPayloadBytes)
            Scheduler.Add(new OwedReply(id, code, payload, settings.Buffers), ref outbox);
        else
            outbox.Advance(CoTcpFrame.FormatPart(outbox.GetSpan(CoTcpFrame.HeaderBytes + payload.Length), id, (byte)code, payload));
    }

    private void Close(uint id, ReadOnlySpan<byte> cause, ref Outbox outbox)
    {
        Reply(id, CoTcpReplyCode.Error, cause, ref outbox);
        outbox.Close();
        _hasClosed = true;
    }
}
