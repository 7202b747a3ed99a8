using TcpKv.Engine;
using TcpKv.Wire;

namespace TcpKv.Services.CoTcp;

/// <summary>
/// A connection's replies that can't be written at once. Delayed ones wait side by side on the connection's one timer;
/// large ones alternate, a part each, whenever the socket has taken what came before.
/// </summary>
internal sealed class ReplyScheduler(CoTcpSettings settings) : IDisposable
{
    // These parts take about 48 KiB. The outbox then stays far from full, so the engine goes on reading the small requests whose replies can overtake.
    private const int PartsPerCall = 3;

    private const int KeptQueueCapacity = 1024;

    // Every reply waits equally long, so the order of arrival is the order of time.
    private readonly Queue<(TimeSpan Due, OwedReply Reply)> _delayed = new();
    private readonly Queue<OwedReply> _large = new();
    private long _owedBytes;

    public long HeldBytes { get; private set; }

    public bool IsFull => _delayed.Count + _large.Count >= CoTcpSettings.MaxOwedReplies || _owedBytes >= settings.MaxOwedBytes;

    /// <summary>Takes over the reply.</summary>
    public void Add(OwedReply reply, ref Outbox outbox)
    {
        _owedBytes += reply.Length;
        HeldBytes += reply.HeldBytes;
        if (settings.ResponseDelay == TimeSpan.Zero)
        {
            Begin(reply, ref outbox);
        }
        else
        {
            _delayed.Enqueue((outbox.Now + settings.ResponseDelay, reply));
            if (_delayed.Count == 1)
                outbox.SetTimer(settings.ResponseDelay);
        }

        UpdateFlowControl(ref outbox);
    }

    public void WriteDueReplies(ref Outbox outbox)
    {
        TimeSpan now = outbox.Now;
        while (_delayed.TryPeek(out (TimeSpan Due, OwedReply Reply) next))
        {
            if (next.Due > now || outbox.IsFull)
            {
                outbox.SetTimer(next.Due - outbox.Now);
                break;
            }

            Begin(_delayed.Dequeue().Reply, ref outbox);
        }

        if (_delayed.Count == 0 && _delayed.Capacity > KeptQueueCapacity)
            _delayed.TrimExcess();

        UpdateFlowControl(ref outbox);
    }

    public void WriteNextParts(ref Outbox outbox)
    {
        // Asking for all parts' room at once spares the outbox from growing under each part.
        outbox.GetSpan(PartsPerCall * (CoTcpFrame.HeaderBytes + CoTcpFrame.MaxSentPayloadBytes));
        for (int parts = 0; parts < PartsPerCall && _large.TryDequeue(out OwedReply? reply); parts++)
            WritePart(reply, ref outbox);

        UpdateFlowControl(ref outbox);
    }

    public void Dispose()
    {
        while (_delayed.TryDequeue(out (TimeSpan Due, OwedReply Reply) delayed))
            delayed.Reply.Dispose();
        while (_large.TryDequeue(out OwedReply? reply))
            reply.Dispose();
    }

    private void Begin(OwedReply reply, ref Outbox outbox)
    {
        if (reply.Length > CoTcpFrame.MaxSentPayloadBytes)
            _large.Enqueue(reply);
        else
            WritePart(reply, ref outbox);
    }

    private void WritePart(OwedReply reply, ref Outbox outbox)
    {
        reply.WritePart(ref outbox);
        if (reply.IsWritten)
        {
            _owedBytes -= reply.Length;
            HeldBytes -= reply.HeldBytes;
            reply.Dispose();
        }
        else
        {
            _large.Enqueue(reply);
        }
    }

    private void UpdateFlowControl(ref Outbox outbox)
    {
        outbox.OwesReplies = _delayed.Count > 0;
        if (_large.Count > 0)
            outbox.RequestWritable();

        if (IsFull)
            outbox.PauseInput();
        else
            outbox.ResumeInput();
    }
}
