using System.Buffers;
using TcpKv.Wire;

namespace TcpKv.Client.Calls;

/// <summary>
/// Gives each call an id, interleaves large values with everything else, and joins the parts of replies. An id
/// stays taken until both sides have ended their messages, so a late reply can't meet a newer call.
/// </summary>
internal sealed class CoTcpCodec(CallTable calls, KeyValueClientOptions options) : Codec
{
    private const int PartBytes = CoTcpFrame.HeaderBytes + CoTcpFrame.MaxSentPayloadBytes;

    // Even if each of these values is of the largest size, they take only half of what the server lets a connection keep unfinished.
    private const int MaxUploads = 4;

    // No request has this code. A server must refuse a message whose code changes, so a half-sent value isn't stored.
    private const byte WithdrawCode = 0;

    private readonly Dictionary<uint, Call> _sent = [];
    private readonly Dictionary<uint, ReplyParts> _downloads = [];
    private readonly Dictionary<uint, int> _uploadedBytes = [];
    private readonly Queue<(uint Id, Call Call)> _uploads = new();
    private readonly Queue<Call> _waitingUploads = new();
    private uint _nextId;

    public override string ProtocolName => "CoTCP";

    public override int WriteRequests(Span<byte> destination)
    {
        // Small requests go first, but leave room for a part, so that neither kind can starve the other.
        int written = 0;
        while (destination.Length - written >= 2 * PartBytes && TryDequeuePending(Unsent, out Call? call))
        {
            if (call.ValueLength > FirstPartValueBytes(call))
                _waitingUploads.Enqueue(call);
            else
                written += FormatFirstPart(destination[written..], TakeId(call), call, call.ValueLength);
        }

        while (destination.Length - written >= PartBytes)
        {
            if (_uploads.Count < MaxUploads && TryDequeuePending(_waitingUploads, out Call? call))
                written += BeginUpload(destination[written..], call);
            else if (_uploads.TryDequeue(out (uint Id, Call Call) upload))
                written += ContinueUpload(destination[written..], upload.Id, upload.Call);
            else
                break;
        }

        return written;
    }

    public override int ReadReplies(ReadOnlySpan<byte> input)
    {
        int used = 0;
        while (true)
        {
            OperationStatus status = CoTcpFrame.ParsePart(input[used..], out CoTcpPart part);
            if (status == OperationStatus.NeedMoreData)
                return used;
            if (status != OperationStatus.Done)
                throw new InvalidDataException("a part with no body");

            Receive(part);
            used += part.Length;
        }
    }

    private static int FirstPartValueBytes(Call call)
    {
        int expiryBytes = call.Code == CoTcpRequestCode.WriteExpiring ? CoTcpFrame.ExpiryBytes : 0;
        return CoTcpFrame.MaxSentPayloadBytes - 1 - call.Key.Length - expiryBytes;
    }

    private static int FormatFirstPart(Span<byte> destination, uint id, Call call, int valueBytes)
    {
        ReadOnlySpan<byte> value = call.Value.Span[..valueBytes];
        bool hasMore = valueBytes < call.ValueLength;
        return call.Code == CoTcpRequestCode.WriteExpiring
            ? CoTcpFrame.FormatExpiringWrite(destination, id, call.Key, call.Expiry, value, hasMore)
            : CoTcpFrame.FormatKeyedRequest(destination, id, call.Code, call.Key, value, hasMore);
    }

    private uint TakeId(Call call)
    {
        while (true)
        {
            uint id = _nextId++ & options.IdMask;
            if (!_uploadedBytes.ContainsKey(id) && _sent.TryAdd(id, call))
                return id;
        }
    }

    private int BeginUpload(Span<byte> destination, Call call)
    {
        uint id = TakeId(call);
        int count = FirstPartValueBytes(call);
        _uploadedBytes.Add(id, count);
        _uploads.Enqueue((id, call));
        return FormatFirstPart(destination, id, call, count);
    }

    private int ContinueUpload(Span<byte> destination, uint id, Call call)
    {
        _uploadedBytes.Remove(id, out int offset);
        if (call.IsCompleted)
            return CoTcpFrame.FormatPart(destination, id, WithdrawCode, default);

        int count = Math.Min(call.ValueLength - offset, CoTcpFrame.MaxSentPayloadBytes);
        bool hasMore = offset + count < call.ValueLength;
        if (hasMore)
        {
            _uploadedBytes.Add(id, offset + count);
            _uploads.Enqueue((id, call));
        }

        return CoTcpFrame.FormatPart(destination, id, (byte)call.Code, call.Value.Span.Slice(offset, count), hasMore);
    }

    private void Receive(CoTcpPart part)
    {
        if (!_sent.TryGetValue(part.Id, out Call? call))
            throw new InvalidDataException($"a reply to id {part.Id}, which is not in use");

        var code = (CoTcpReplyCode)part.Code;
        if (!IsPossibleReply(call, part))
            throw new InvalidDataException($"code {part.Code} with {part.Payload.Length} bytes in reply to a {call.Code}");

        _downloads.TryGetValue(part.Id, out ReplyParts? parts);
        if (parts is not null && parts.Code != code)
            throw new InvalidDataException("a reply whose code changes between its parts");
        if (parts is null && part.HasMore)
            _downloads.Add(part.Id, parts = new ReplyParts(code));

        if (!call.IsCompleted && (parts?.Length ?? 0) + part.Payload.Length > MaxReplyBytes(code))
        {
            string message = $"The reply from {calls.Server} is longer than the client's MaxValueBytes, {options.MaxValueBytes}.";
            calls.Abandon(call, new TcpKvProtocolException(calls.Server, message));
        }

        if (call.IsCompleted)
            parts?.Discard();
        else
            parts?.Append(part.Payload);

        if (!part.HasMore)
            Deliver(part.Id, call, code, call.IsCompleted ? [] : parts?.Join() ?? part.Payload.ToArray());
    }

    // A small limit on values must not hide the reason for a refusal.
    private int MaxReplyBytes(CoTcpReplyCode code) =>
        code == CoTcpReplyCode.Error ? Math.Max(options.MaxValueBytes, PartBytes) : Math.Min(options.MaxValueBytes, Array.MaxLength);

    private bool IsPossibleReply(Call call, CoTcpPart part) => (CoTcpReplyCode)part.Code switch
    {
        CoTcpReplyCode.Error => true,

        // Only a refusal can come before the request's last part has left.
        _ when _uploadedBytes.ContainsKey(part.Id) => false,
        CoTcpReplyCode.Ok => part.Payload.IsEmpty || call.Code is CoTcpRequestCode.Read or CoTcpRequestCode.Echo,
        CoTcpReplyCode.NotFound =>
            part.Payload.IsEmpty && call.Code is CoTcpRequestCode.Read or CoTcpRequestCode.Delete or CoTcpRequestCode.Touch,
        _ => false,
    };

    private void Deliver(uint id, Call call, CoTcpReplyCode code, byte[] payload)
    {
        _sent.Remove(id);
        _downloads.Remove(id);
        if (code == CoTcpReplyCode.Error)
            calls.Refuse(call, payload);
        else
            calls.Answer(call, code == CoTcpReplyCode.Ok ? payload : null);
    }
}
