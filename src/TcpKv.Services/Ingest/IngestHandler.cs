using TcpKv.Engine;
using TcpKv.Storage.Log;
using TcpKv.Wire;

namespace TcpKv.Services.Ingest;

/// <summary>What every ingest connection of a server shares.</summary>
/// <param name="MaxPayloadBytes">A header that declares more closes the connection.</param>
/// <param name="AckInterval">Zero gives every message an acknowledgement of its own.</param>
internal sealed record IngestSettings(int MaxPayloadBytes, TimeSpan AckInterval);

/// <summary>
/// The ingest protocol: takes all the whole messages of a receive as one run, and throttles the acknowledgements.
/// A derived class decides what becomes of the messages, and when they are safe to acknowledge.
/// </summary>
internal abstract class IngestHandler(IngestSettings settings) : FrameHandler
{
    // With a long interval, a fast sender could otherwise overflow an acknowledgement's 32-bit count.
    private const long MaxMessagesPerAck = 1 << 30;

    private StreamPosition _safe;
    private long _acknowledged;
    private bool _isTimerSet;
    private bool _isAckDue;
    private bool _isFinishing;

    protected StreamPosition Received { get; private set; }

    protected bool AcksEachMessage => settings.AckInterval == TimeSpan.Zero;

    public sealed override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        IngestRun run = IngestFrame.Scan(input, settings.MaxPayloadBytes);
        if (run.Count > 0)
        {
            Received = new StreamPosition(Received.Count + run.Count, run.LastId);
            outbox.CountRequests(run.Count);
            Accept(input[..run.Bytes], ref outbox);
            SendDueAck(ref outbox);
        }

        if (run.IsNextTooLarge)
            outbox.Close();

        return run.Bytes;
    }

    public sealed override void OnTimer(ref Outbox outbox)
    {
        (_isTimerSet, _isAckDue) = (false, true);
        SendDueAck(ref outbox);
    }

    public sealed override void OnFinish(ref Outbox outbox)
    {
        _isFinishing = true;
        SendDueAck(ref outbox);
    }

    /// <summary>Takes a run of whole messages, which ends at <see cref="Received"/>.</summary>
    protected abstract void Accept(ReadOnlySpan<byte> messages, ref Outbox outbox);

    /// <summary>Lets the next acknowledgement cover the messages up to this position.</summary>
    protected void MarkSafe(StreamPosition position) => _safe = position;

    /// <summary>Stops waiting for the messages that are not safe yet. They will never be acknowledged.</summary>
    protected void AbandonUnsafe() => Received = _safe;

    /// <summary>Acknowledges the oldest unacknowledged message by itself.</summary>
    protected void AcknowledgeOne(ulong id, ref Outbox outbox) => Acknowledge(id, 1, ref outbox);

    /// <summary>Sends the acknowledgement that is due, if any, and keeps the timer running while messages await one.</summary>
    protected void SendDueAck(ref Outbox outbox)
    {
        long ready = _safe.Count - _acknowledged;
        bool isLast = _isFinishing && _safe == Received;
        if (ready > 0 && (_isAckDue || isLast || ready >= MaxMessagesPerAck))
            Acknowledge(_safe.LastId, ready, ref outbox);

        bool owesAck = outbox.OwesReplies = Received.Count > _acknowledged;
        if (owesAck && !_isTimerSet && !_isAckDue && !AcksEachMessage)
        {
            outbox.SetTimer(settings.AckInterval);
            _isTimerSet = true;
        }
    }

    private void Acknowledge(ulong id, long count, ref Outbox outbox)
    {
        IngestFrame.FormatAck(outbox.GetSpan(IngestFrame.AckBytes), new IngestAck(id, checked((uint)(count - 1))));
        outbox.Advance(IngestFrame.AckBytes);
        _acknowledged += count;
        _isAckDue = false;
    }
}
