using System.Buffers;

namespace TcpKv.Cli.Load;

/// <summary>When one busy connection's requests fall due.</summary>
internal abstract class Pace(Conversation conversation, Workload workload)
{
    private readonly int _maxInFlight = workload.MaxInFlight;

    protected Conversation Conversation => conversation;

    protected int Batch { get; } = workload.Pipeline;

    /// <summary>How many more requests may be in flight.</summary>
    protected int Room => _maxInFlight - conversation.InFlight;

    /// <summary>The pace of the busy connection with this position among all the busy ones. There are arrivals under a fixed rate.</summary>
    public static Pace For(Conversation conversation, Workload workload, int position, Arrivals? arrivals) => workload switch
    {
        _ when arrivals is not null => new ScheduledPace(conversation, workload, arrivals),
        { Workers: { } workers } => new WorkerPace(conversation, workload, (workers + workload.BusyConnections - 1 - position) / workload.BusyConnections),
        _ => new BatchPace(conversation, workload),
    };

    /// <summary>Whether a write could follow at once, with no reply in between.</summary>
    public abstract bool HasRequests { get; }

    /// <summary>Writes the requests of one send. Only called when <see cref="HasRequests"/>.</summary>
    public abstract void WriteRequests(ArrayBufferWriter<byte> output, long now);

    /// <summary>Called whenever replies may have come.</summary>
    public virtual void Update(long now)
    {
    }
}
