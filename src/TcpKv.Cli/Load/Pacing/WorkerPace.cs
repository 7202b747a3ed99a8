using System.Buffers;

namespace TcpKv.Cli.Load;

/// <summary>Workers that each ask again as soon as they have their reply. The wait for the connection is part of their latency.</summary>
internal sealed class WorkerPace(Conversation conversation, Workload workload, int workers) : Pace(conversation, workload)
{
    private readonly Queue<long> _waitingSince = new();

    public override bool HasRequests => Room > 0 && _waitingSince.Count > 0;

    public override void WriteRequests(ArrayBufferWriter<byte> output, long now)
    {
        while (HasRequests)
            Conversation.WriteRequests(output, 1, _waitingSince.Dequeue());
    }

    public override void Update(long now)
    {
        while (_waitingSince.Count + Conversation.InFlight < workers)
            _waitingSince.Enqueue(now);
    }
}
