using System.Buffers;

namespace TcpKv.Cli.Load;

/// <summary>
/// Requests at fixed times, which a slow server can't move: one that is sent late is still timed from when it was due.
/// The backlog is arithmetic, so it takes no memory however far the server falls behind.
/// </summary>
internal sealed class ScheduledPace(Conversation conversation, Workload workload, int position, double rate) : Pace(conversation, workload)
{
    /// <summary>A long backlog is put into the histogram in this many steps.</summary>
    private const int BacklogSteps = 1000;

    private readonly double _interval = Clock.Second * (workload.BusyConnections / rate);
    private long _firstDueAt;
    private long _sent;
    private long _due;
    private long _turns;

    /// <summary>When the loop next has to look at this connection, in case no reply makes it do so.</summary>
    public long NextTurnAt => DueAt(_turns);

    public void TakeTurn() => _turns++;

    public override void Start(long now)
    {
        _firstDueAt = now + Clock.FromSeconds(position / rate);
        _sent = _due = _turns = 0;
    }

    public override void Notice(long now)
    {
        if (DueAt(_due) <= now)
            _due = Math.Max(_due + 1, (long)((now - _firstDueAt) / _interval) + 1);
    }

    public override bool HasRequests => Room > 0 && _sent < _due;

    public override void WriteRequests(ArrayBufferWriter<byte> output, long now)
    {
        for (int written = 0; written < Batch && HasRequests; written++)
            Conversation.WriteRequests(output, 1, DueAt(_sent++));
    }

    public override void Finish(long now, Tally tally)
    {
        for (long step = ((_due - _sent) / BacklogSteps) + 1; _sent < _due; _sent += step)
            tally.Miss(DueAt(_sent), now, Math.Min(step, _due - _sent));
        _sent = _due;
    }

    private long DueAt(long request) => _firstDueAt + (long)(request * _interval);
}
