using System.Buffers;
using System.Runtime.CompilerServices;
using TcpKv.Wire;

namespace TcpKv.Cli.Load;

/// <summary>KV replies, which come in the order of their requests.</summary>
internal abstract class KvConversation : Conversation
{
    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    public sealed override int ReadReplies(ReadOnlySpan<byte> input, long now, Tally tally)
    {
        int used = 0;
        KvFrameStatus status;
        while ((status = KvFrame.ParseReply(input[used..], out KvReply reply)) == KvFrameStatus.Complete)
        {
            if (InFlight == 0)
                throw Unrequested();

            long dueAt = CheckOldest(reply);
            if (reply.IsError)
                tally.Fail(ErrorKind.Refused, $"The server said {Quote(reply.Payload)}");
            else
                tally.Answer(dueAt, now);
            Retire();
            used += reply.FrameBytes;
        }

        return status == KvFrameStatus.Incomplete ? used : throw new ReplyException($"{Quote(input[used..])} is not a KV reply");
    }

    /// <summary>Takes the oldest request, checks the value unless the reply is an error, and gives when the request was due.</summary>
    protected abstract long CheckOldest(KvReply reply);
}

/// <summary>Reads and writes of random keys. Either is answered with the key's value.</summary>
internal sealed class KvLoadConversation(KeySpace keys) : KvConversation
{
    private readonly Queue<(int Key, long DueAt)> _requests = new();

    public override IEnumerable<(long DueAt, int Count)> Unanswered => _requests.Select(request => (request.DueAt, 1));

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    public override void WriteRequests(ArrayBufferWriter<byte> output, int count, long dueAt)
    {
        for (int written = 0; written < count; written++)
        {
            (int key, bool isWrite) = keys.NextRequest();
            Span<byte> frame = output.GetSpan(KvFrame.MaxRequestBytes);
            output.Advance(isWrite ? KvFrame.FormatWrite(frame, keys.Key(key), keys.Value(key)) : KvFrame.FormatRead(frame, keys.Key(key)));
            _requests.Enqueue((key, dueAt));
        }

        InFlight += count;
    }

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    protected override long CheckOldest(KvReply reply)
    {
        (int key, long dueAt) = _requests.Dequeue();
        return reply.IsError || reply.Payload.SequenceEqual(keys.Value(key)) ? dueAt : throw WrongValue(keys.Value(key), reply.Payload);
    }
}
