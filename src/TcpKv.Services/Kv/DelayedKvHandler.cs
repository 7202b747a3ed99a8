using TcpKv.Engine;
using TcpKv.Wire;

namespace TcpKv.Services.Kv;

/// <summary><c>ResponseDelayMs</c>: each request waits in the engine's input, and takes effect when its delay ends.</summary>
internal sealed class DelayedKvHandler(KvHandler inner, TimeSpan delay) : FrameHandler
{
    private bool _hasWaited;

    public override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        if (KvFrame.ParseRequest(input, out KvRequest request) != KvFrameStatus.Complete)
            return inner.OnReceive(input, ref outbox);

        if (_hasWaited)
        {
            _hasWaited = false;
            return inner.OnReceive(input[..request.FrameBytes], ref outbox);
        }

        outbox.SetTimer(delay);
        outbox.PauseInput();
        return 0;
    }

    public override void OnTimer(ref Outbox outbox)
    {
        _hasWaited = true;
        outbox.ResumeInput();
    }
}
