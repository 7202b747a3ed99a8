using BenchmarkDotNet.Attributes;
using TcpKv.Engine;
using TcpKv.Engine.Testing;

namespace TcpKv.Benchmarks;

/// <summary>What each kind of handler costs for one frame, in time and in allocations, with no socket.</summary>
[MemoryDiagnoser]
public class HandlerKinds
{
    private const int Frames = 1000;

    private readonly byte[] _input = [.. Enumerable.Repeat("a line of thirty bytes or so\n"u8.ToArray(), Frames).SelectMany(line => line)];
    private readonly TestConnection _sync = new(new Sync());
    private readonly TestConnection _async = new(new Async(yields: false));
    private readonly TestConnection _yielding = new(new Async(yields: true));

    [Benchmark(Baseline = true, OperationsPerInvoke = Frames)]
    public byte[] Synchronous() => _sync.Receive(_input);

    [Benchmark(OperationsPerInvoke = Frames)]
    public byte[] AsyncThatFinishesAtOnce() => _async.Receive(_input);

    [Benchmark(OperationsPerInvoke = Frames)]
    public byte[] AsyncThatYields() => _yielding.Receive(_input);

    // They write no reply, since the test connection would allocate a copy of it.
    private sealed class Sync() : FramedHandler(Framing.Lines)
    {
        protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox)
        {
        }
    }

    private sealed class Async(bool yields) : AsyncFrameHandler(Framing.Lines)
    {
        protected override async ValueTask OnFrameAsync(ReadOnlyMemory<byte> frame, Session session)
        {
            if (yields)
                await Task.Yield();
        }
    }
}
