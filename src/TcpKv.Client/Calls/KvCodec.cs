using TcpKv.Wire;

namespace TcpKv.Client.Calls;

/// <summary>KV answers in order, so an abandoned call is kept in the queue until its reply comes, and that reply is dropped.</summary>
internal sealed class KvCodec(CallTable calls) : Codec
{
    private readonly Queue<Call> _sent = new();

    public override string ProtocolName => "KV";

    public override int WriteRequests(Span<byte> destination)
    {
        int written = 0;
        while (destination.Length - written >= KvFrame.MaxRequestBytes && TryDequeuePending(Unsent, out Call? call))
        {
            written += call.Code == CoTcpRequestCode.Read
                ? KvFrame.FormatRead(destination[written..], call.Key)
                : KvFrame.FormatWrite(destination[written..], call.Key, call.Value.Span);
            _sent.Enqueue(call);
        }

        return written;
    }

    public override int ReadReplies(ReadOnlySpan<byte> input)
    {
        int used = 0;
        while (true)
        {
            KvFrameStatus status = KvFrame.ParseReply(input[used..], out KvReply reply);
            if (status == KvFrameStatus.Incomplete)
                return used;
            if (status != KvFrameStatus.Complete)
                throw new InvalidDataException($"the unknown opcode {input[used]}");

            Deliver(reply);
            used += reply.FrameBytes;
        }
    }

    private void Deliver(KvReply reply)
    {
        if (!_sent.TryDequeue(out Call? call))
            throw new InvalidDataException("a reply to no request");

        if (reply.IsError)
            calls.Refuse(call, reply.Payload);
        else if (call.Code == CoTcpRequestCode.Read)
            calls.Answer(call, reply.Payload.IsEmpty ? null : reply.Payload.ToArray());
        else if (reply.Payload.Length == call.ValueLength)
            calls.Answer(call, null);
        else
            throw new InvalidDataException("a reply to a write that isn't the value written");
    }
}
