using System.Buffers;

namespace TcpKv.Cli.Load;

/// <summary>A whole batch whenever there is room for one: after the last batch's replies, or for ingest until the window is full.</summary>
internal sealed class BatchPace(Conversation conversation, Workload workload) : Pace(conversation, workload)
{
    public override bool HasRequests => Room >= Batch;

    public override void WriteRequests(ArrayBufferWriter<byte> output, long now) => Conversation.WriteRequests(output, Batch, now);
}
