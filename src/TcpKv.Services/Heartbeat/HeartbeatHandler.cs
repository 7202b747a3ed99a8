using TcpKv.Engine;

namespace TcpKv.Services.Heartbeat;

/// <summary>One device's connection: records each whole request, answers it, and decides whether and how to close.</summary>
internal sealed class HeartbeatHandler(HeartbeatContext context) : FrameHandler
{
    private RequestParser _parser = new(context.MaxHeadBytes, context.Token);

    public override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        ParseResult result = _parser.Parse(input, out int used, out bool owesContinue);
        if (owesContinue)
            outbox.Write(HeartbeatReplies.Continue);

        switch (result)
        {
            case ParseResult.Complete:
                Answer(ref outbox);
                return used;
            case ParseResult.Refused:
                Refuse(_parser.Refusal!, withBody: !IsHeadRequest(input), ref outbox);
                return input.Length;
            default:
                if (_parser.IsInsideRequest)
                    outbox.ContinueFrame();
                return used;
        }
    }

    // This looks only for the header's usual spelling. Missing the header just means that nothing is prefetched.
    public override void Prefetch(ReadOnlySpan<byte> input, int pass)
    {
        ReadOnlySpan<byte> name = "Device-Id: "u8;
        int start = input.IndexOf(name);
        if (start < 0)
            return;

        ReadOnlySpan<byte> rest = input[(start + name.Length)..];
        if (rest.IndexOf((byte)'\r') is > 0 and <= DeviceTable.MaxIdBytes and var length)
            context.Devices.Prefetch(rest[..length], pass);
    }

    private void Answer(ref Outbox outbox)
    {
        ref readonly RequestHead head = ref _parser.Head;
        if (!context.Devices.TryRecord(head.DeviceId))
        {
            Refuse(Refusal.TooManyDevices, withBody: true, ref outbox);
            return;
        }

        bool staysOpen = context.KeepAlive && head.AllowsKeepAlive && !_parser.HasBareLfAmongChunks;
        context.Replies.WriteNoContent(staysOpen, head.IsHttp10, ref outbox);
        outbox.CountRequests(1);

        // Firmware that sends a body often miscounts it or adds a line end, and those late bytes would cause a reset.
        if (staysOpen)
            _parser = new RequestParser(context.MaxHeadBytes, context.Token);
        else if (head.HasBody)
            outbox.Close();
        else
            outbox.CloseWithoutLinger();
    }

    // HEAD never gets past its request line, and the input still begins with that line.
    private bool IsHeadRequest(ReadOnlySpan<byte> input) => _parser.IsInRequestLine && input.TrimStart("\r\n"u8).StartsWith("HEAD "u8);

    private void Refuse(Refusal refusal, bool withBody, ref Outbox outbox)
    {
        context.OnRefusal(refusal);
        context.Replies.WriteRefusal(refusal, withBody, ref outbox);
        outbox.CountRequests(1);
        outbox.Close();
    }
}
