using System.Runtime.CompilerServices;
using TcpKv.Engine;
using TcpKv.Storage.Store;
using TcpKv.Wire;

namespace TcpKv.Services.Kv;

/// <summary>Answers KV requests from the store. It keeps no state, so one instance serves every connection.</summary>
internal sealed class KvHandler(KeyValueStore store) : FrameHandler
{
    // Enough for the first key's memory to arrive while the rest are hashed, and little enough to stay in the L1 cache.
    private const int MaxBatch = 32;

    public override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        KvFrameStatus status = KvFrame.ParseRequest(input, out KvRequest request);
        if (status != KvFrameStatus.Complete)
            return status == KvFrameStatus.Incomplete ? 0 : Refuse(status, input.Length, ref outbox);

        // A lone request has no other whose cache misses could overlap with its own.
        if (request.FrameBytes < input.Length)
            return AnswerBatch(input, ref outbox);

        ReadCounts reads = default;
        Span<byte> reply = outbox.GetSpan(KvFrame.MaxReplyBytes);
        outbox.Advance(Answer(store.Hash(request.Key), request.IsWrite, request.Key, request.Value, reply, ref reads));
        reads.MoveTo(store.Counters);
        outbox.CountRequests(1);
        return input.Length;
    }

    public override void Prefetch(ReadOnlySpan<byte> input, int pass)
    {
        if (KvFrame.ParseRequest(input, out KvRequest request) == KvFrameStatus.Complete)
            store.Prefetch(request.Key, pass);
    }

    private static int Refuse(KvFrameStatus status, int inputBytes, ref Outbox outbox)
    {
        ReadOnlySpan<byte> cause = status switch
        {
            KvFrameStatus.UnknownOpcode => "Unknown opcode: this port speaks the KV protocol, whose requests start with 1 (READ) or 2 (WRITE)."u8,
            KvFrameStatus.BodyTooLong => "The body length is over 512. It is big-endian, and a key or value has at most 255 bytes."u8,
            _ => "The key and value lengths don't add up to the body length."u8,
        };
        outbox.Advance(KvFrame.FormatError(outbox.GetSpan(KvFrame.MaxReplyBytes), cause));
        outbox.Close();
        return inputBytes;
    }

    // A look-up misses the cache twice, on the index and then on the entry. Three passes let a batch's misses overlap.
    [SkipLocalsInit]
    [MethodImpl(MethodImplOptions.NoInlining)]
    private int AnswerBatch(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        Unsafe.SkipInit(out Batch buffer);
        ReadOnlySpan<Pending> batch = ((Span<Pending>)buffer)[..Gather(input, buffer)];
        foreach (ref readonly Pending request in batch)
            store.PrefetchEntry(request.Hash);

        AnswerInOrder(input, batch, ref outbox);
        outbox.CountRequests(batch.Length);
        return batch[^1].End;
    }

    /// <summary>Notes the whole frames at the start of the input, and starts loading their part of the index.</summary>
    [MethodImpl(MethodImplOptions.NoInlining)]
    private int Gather(ReadOnlySpan<byte> input, Span<Pending> batch)
    {
        int count = 0;
        for (int end = 0; count < batch.Length && KvFrame.ParseRequest(input[end..], out KvRequest request) == KvFrameStatus.Complete; count++)
        {
            ulong hash = store.Hash(request.Key);
            store.PrefetchSlot(hash);
            end += request.FrameBytes;
            batch[count] = new Pending(hash, end, (byte)request.Key.Length, (byte)request.Value.Length, request.IsWrite);
        }

        return count;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private void AnswerInOrder(ReadOnlySpan<byte> input, scoped ReadOnlySpan<Pending> batch, ref Outbox outbox)
    {
        // Asking for the worst case of the whole batch would put every Kestrel reply past the size of its pooled blocks.
        Span<byte> room = outbox.GetSpan(KvFrame.MaxReplyBytes);
        int written = 0;
        int start = 0;
        ReadCounts reads = default;
        foreach (ref readonly Pending request in batch)
        {
            if (room.Length - written < KvFrame.MaxReplyBytes)
            {
                outbox.Advance(written);
                room = outbox.GetSpan(KvFrame.MaxReplyBytes);
                written = 0;
            }

            ReadOnlySpan<byte> key = input.Slice(start + KvFrame.KeyOffset, request.KeyBytes);
            ReadOnlySpan<byte> value = input.Slice(request.End - request.ValueBytes, request.ValueBytes);
            written += Answer(request.Hash, request.IsWrite, key, value, room[written..], ref reads);
            start = request.End;
        }

        outbox.Advance(written);
        reads.MoveTo(store.Counters);
    }

    /// <summary>Carries out a request, formats its reply, and returns the reply's size.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private int Answer(ulong hash, bool isWrite, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value, Span<byte> reply, ref ReadCounts reads)
    {
        if (isWrite)
            return store.TryWrite(hash, key, value) ? KvFrame.FormatResponse(reply, value) : KvFrame.FormatError(reply, KeyValueStore.FullMessage);

        int valueBytes = store.Read(hash, key, reply.Slice(KvFrame.ReplyHeaderBytes, KvFrame.MaxValueBytes));
        reads.Note(isHit: valueBytes != KeyValueStore.Missing);
        return valueBytes <= KvFrame.MaxValueBytes
            ? KvFrame.FormatResponseHeader(reply, valueBytes == KeyValueStore.Missing ? 0 : valueBytes)
            : KvFrame.FormatError(reply, "The value is over 255 bytes, which a RESPONSE can't carry: read it through CoTCP."u8);
    }

    /// <summary>A parsed request, by its offset in the input: spans can't be kept in an array.</summary>
    private readonly record struct Pending(ulong Hash, int End, byte KeyBytes, byte ValueBytes, bool IsWrite);

    [InlineArray(MaxBatch)]
    private struct Batch
    {
        private Pending _first;
    }
}
