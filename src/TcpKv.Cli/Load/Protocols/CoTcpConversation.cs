using System.Buffers;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using TcpKv.Wire;

namespace TcpKv.Cli.Load;

/// <summary>Reads and writes of random keys, whose replies come in any order and in any number of parts.</summary>
internal sealed class CoTcpConversation(KeySpace keys) : Conversation
{
    private readonly Dictionary<uint, Request> _requests = [];
    private uint _nextId;

    public override IEnumerable<(long DueAt, int Count)> Unanswered => _requests.Values.Select(request => (request.DueAt, 1));

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    public override void WriteRequests(ArrayBufferWriter<byte> output, int count, long dueAt)
    {
        for (int written = 0; written < count; written++)
        {
            (int key, bool isWrite) = keys.NextRequest();
            while (!_requests.TryAdd(_nextId, new Request(key, isWrite, dueAt)))
                _nextId++;
            WriteParts(output, _nextId++, isWrite ? CoTcpRequestCode.Write : CoTcpRequestCode.Read, keys.Key(key), isWrite ? keys.Value(key) : []);
        }

        InFlight += count;
    }

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    public override int ReadReplies(ReadOnlySpan<byte> input, long now, Tally tally)
    {
        int used = 0;
        OperationStatus status;
        while ((status = CoTcpFrame.ParsePart(input[used..], out CoTcpPart part)) == OperationStatus.Done)
        {
            Check(part, now, tally);
            used += part.Length;
        }

        return status == OperationStatus.NeedMoreData ? used : throw new ReplyException("A CoTCP part had no body");
    }

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    private static void WriteParts(ArrayBufferWriter<byte> output, uint id, CoTcpRequestCode code, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value)
    {
        const int PartBytes = CoTcpFrame.HeaderBytes + CoTcpFrame.MaxSentPayloadBytes;
        int taken = Math.Min(value.Length, CoTcpFrame.MaxSentPayloadBytes - 1 - key.Length);
        output.Advance(CoTcpFrame.FormatKeyedRequest(output.GetSpan(PartBytes), id, code, key, value[..taken], taken < value.Length));
        for (value = value[taken..]; !value.IsEmpty; value = value[taken..])
        {
            taken = Math.Min(value.Length, CoTcpFrame.MaxSentPayloadBytes);
            output.Advance(CoTcpFrame.FormatPart(output.GetSpan(PartBytes), id, (byte)code, value[..taken], taken < value.Length));
        }
    }

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    private void Check(CoTcpPart part, long now, Tally tally)
    {
        ref Request request = ref CollectionsMarshal.GetValueRefOrNullRef(_requests, part.Id);
        if (Unsafe.IsNullRef(ref request))
            throw Unrequested();

        var code = (CoTcpReplyCode)part.Code;
        if (code == CoTcpReplyCode.Ok)
        {
            ReadOnlySpan<byte> expected = request.IsWrite ? [] : keys.Value(request.Key)[request.BytesChecked..];
            if (!(part.HasMore ? expected.StartsWith(part.Payload) : expected.SequenceEqual(part.Payload)))
                throw WrongValue(expected, part.Payload);
            request.BytesChecked += part.Payload.Length;
        }
        else if (code != CoTcpReplyCode.Error)
        {
            throw new ReplyException($"The request for {Quote(keys.Key(request.Key))} got the code {code}");
        }

        if (part.HasMore)
            return;

        if (code == CoTcpReplyCode.Ok)
            tally.Answer(request.DueAt, now);
        else
            tally.Fail(ErrorKind.Refused, $"The server said {Quote(part.Payload)}");
        _requests.Remove(part.Id);
        Retire();
    }

    private record struct Request(int Key, bool IsWrite, long DueAt, int BytesChecked = 0);
}
