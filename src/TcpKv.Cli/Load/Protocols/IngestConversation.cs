using System.Buffers;
using System.Buffers.Binary;
using System.Runtime.CompilerServices;
using TcpKv.Wire;

namespace TcpKv.Cli.Load;

/// <summary>Messages numbered from 0, whose acks must cover each of them exactly once.</summary>
internal sealed class IngestConversation(KeySpace keys) : Conversation
{
    // Messages that were due together are one entry, since a million may be in flight. The newest run is not yet queued.
    private readonly Queue<Run> _earlierRuns = new();
    private Run _newestRun;

    public override IEnumerable<(long DueAt, int Count)> Unanswered
    {
        get
        {
            long startId = Replies;
            foreach (Run run in _earlierRuns.Append(_newestRun))
            {
                yield return (run.DueAt, (int)(run.EndId - startId));
                startId = run.EndId;
            }
        }
    }

    public override void WriteRequests(ArrayBufferWriter<byte> output, int count, long dueAt)
    {
        long firstId = _newestRun.EndId;
        int bytes = count * (IngestFrame.HeaderBytes + keys.ValueBytes);
        WriteMessages(output.GetSpan(bytes)[..bytes], firstId, keys.Value(0));
        output.Advance(bytes);

        if (dueAt != _newestRun.DueAt && InFlight > 0)
            _earlierRuns.Enqueue(_newestRun);
        _newestRun = new Run(firstId + count, dueAt);
        InFlight += count;
    }

    public override int ReadReplies(ReadOnlySpan<byte> input, long now, Tally tally)
    {
        int used = 0;
        for (; IngestFrame.TryParseAck(input[used..], out IngestAck ack); used += IngestFrame.AckBytes)
        {
            if (ack.Skipped >= InFlight || ack.Id != (ulong)Replies + ack.Skipped)
                throw new ReplyException($"An ack had id {ack.Id} and skipped {ack.Skipped}, with {InFlight} messages waiting from id {Replies}");
            Acknowledge(endId: (long)ack.Id + 1, now, tally);
        }

        return used;
    }

    // The messages differ only in their ids, and copying the rest in bulk is several times faster than formatting each.
    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    private static void WriteMessages(Span<byte> messages, long id, ReadOnlySpan<byte> payload)
    {
        int messageBytes = IngestFrame.FormatMessage(messages, (ulong)id, payload);
        for (int filled = messageBytes; filled < messages.Length; filled *= 2)
            messages[..Math.Min(filled, messages.Length - filled)].CopyTo(messages[filled..]);
        for (int at = messageBytes; at < messages.Length; at += messageBytes)
            BinaryPrimitives.WriteInt64LittleEndian(messages[at..], ++id);
    }

    private void Acknowledge(long endId, long now, Tally tally)
    {
        while (Replies < endId)
        {
            Run oldest = _earlierRuns.TryPeek(out Run earlier) ? earlier : _newestRun;
            int count = (int)(Math.Min(oldest.EndId, endId) - Replies);
            tally.Answer(oldest.DueAt, now, count);
            Retire(count);
            if (Replies == oldest.EndId)
                _earlierRuns.TryDequeue(out _);
        }
    }

    private readonly record struct Run(long EndId, long DueAt);
}
