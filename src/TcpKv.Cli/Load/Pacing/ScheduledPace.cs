using System.Buffers;

namespace TcpKv.Cli.Load;

/// <summary>Takes requests from its thread's arrivals while it has room. One that is sent late is still timed from when it was due.</summary>
internal sealed class ScheduledPace(Conversation conversation, Workload workload, Arrivals arrivals) : Pace(conversation, workload)
{
    public override bool HasRequests => Room > 0 && arrivals.HasDue;

    public override void Update(long now) => arrivals.AdvanceTo(now);

    public override void WriteRequests(ArrayBufferWriter<byte> output, long now)
    {
        for (int written = 0; written < Batch && HasRequests; written++)
            Conversation.WriteRequests(output, 1, arrivals.Take());
    }
}
