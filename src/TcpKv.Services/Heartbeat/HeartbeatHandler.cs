using TcpKv.Engine;

namespace TcpKv.Services.Heartbeat;

/// <summary>One device's connection: records each whole request, answers it, and decides whether and how to close.</summary>
internal sealed class HeartbeatHandler(HeartbeatContext context) : FrameHandler
{
    private RequestParser _parser = new(context.MaxHeadBytes);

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
                Refuse(_parser.Refusal!, ref outbox);
                return input.Length;
            default:
                if (_parser.IsInsideRequest)
                    outbox.ContinueFrame();
                return used;
        }
    }

    // A guess at the usual spelling, since a wrong one costs only the cache misses that it would have saved.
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
            Refuse(Refusal.TooManyDevices, ref outbox);
            return;
        }

        bool staysOpen = context.KeepAlive && head.AllowsKeepAlive;
        context.Replies.WriteNoContent(staysOpen, head.IsHttp10, ref outbox);
        outbox.CountRequests(1);

        // Firmware that sends a body often miscounts it or adds a line end, and those late bytes would cause a reset.
        if (staysOpen)
            _parser = new RequestParser(context.MaxHeadBytes);
        else if (head.HasBody)
            outbox.Close();
        else
            outbox.CloseWithoutLinger();
    }

    private void Refuse(Refusal refusal, ref Outbox outbox)
    {
        context.OnRefusal(refusal);
        context.Replies.WriteRefusal(refusal, ref outbox);
        outbox.CountRequests(1);
        outbox.Close();
    }
}
