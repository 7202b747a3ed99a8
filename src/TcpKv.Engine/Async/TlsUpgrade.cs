namespace TcpKv.Engine.Async;

/// <summary>A handshake in mid-stream. No byte reaches the handler from its start until it has succeeded.</summary>
internal sealed class TlsUpgrade(Session session) : InputOperation
{
    private readonly TaskCompletionSource<TlsInfo> _agreed = new(TaskCreationOptions.RunContinuationsAsynchronously);

    public override bool WaitsForPeer => false;

    public async ValueTask RunAsync()
    {
        using (session.BeginWait(_agreed))
        {
            session.Do(this, static (session, upgrade) => upgrade.Begin(session.Outbox));
            await _agreed.Task;
        }
    }

    public override int Receive(ReadOnlySpan<byte> input, in Outbox outbox)
    {
        outbox.PauseInput();
        return 0;
    }

    public override void Wake()
    {
        if (session.Tls is not { } tls) return;

        IsDone = true;
        session.CountPushHolds(-1);
        _agreed.TrySetResult(tls);
    }

    public override void End(CloseReason? reason)
    {
        IsDone = true;
        _agreed.TrySetException(new InputEndedException(reason));
    }

    private void Begin(in Outbox outbox)
    {
        session.CountPushHolds(+1);
        if (outbox.CheckWritable() && outbox.Core.ActiveStage is null) outbox.Core.StartTls();
        if (outbox.CloseReason is null) return;

        // Plain text behind the command must not be handled, even now.
        outbox.Close();
        End(outbox.CloseReason);
    }
}
