using System.Buffers;
using System.IO.Pipelines;
using TcpKv.AspNetCore.Pipes;

namespace TcpKv.AspNetCore.Tests.Pipes;

public sealed class OutputPipeTests
{
    private const int PauseBytes = 20_000;

    [Fact]
    public async Task What_a_slow_reader_leaves_unsent_costs_little_more_than_its_length()
    {
        const int Length = 100_000;
        var pipe = new OutputPipe(new NoSink(), Thresholds.From(null));
        for (int written = 0; written < Length; written += 100)
        {
            pipe.GetSpan(100);
            pipe.Advance(100);
        }
        await pipe.FlushAsync();

        Assert.InRange(pipe.HeldBytes, Length, Length * 1.1);
    }

    [Fact]
    public void Random_calls_right_and_wrong_give_the_bytes_results_and_exceptions_of_a_Pipe()
    {
        BlockPool.PoisonsReturnedBlocks = true;
        for (int seed = 0; seed < 700; seed++)
        {
            var pipe = new Pipe(new PipeOptions(
                pauseWriterThreshold: PauseBytes, resumeWriterThreshold: PauseBytes / 2, useSynchronizationContext: false));
            var ours = new OutputPipe(new NoSink(), Thresholds.From(PauseBytes));

            List<string> expected = Play(seed, pipe.Writer, most => Send(pipe.Reader, most), () => pipe.Reader.Complete());
            List<string> actual = Play(seed, ours, most => Send(ours, most), () => ours.End().Queue());

            Assert.Equal([$"seed {seed}", .. expected], [$"seed {seed}", .. actual]);
        }
    }

    [Theory]
    [InlineData("flush")]
    [InlineData("end")]
    [InlineData("complete")]
    public void Memory_that_the_writer_may_still_hold_does_not_go_back_to_the_pool(string step)
    {
        BlockPool.PoisonsReturnedBlocks = true;
        var pipe = new OutputPipe(new NoSink(), Thresholds.From(PauseBytes));
        pipe.WriteAsync("before"u8.ToArray()).Done();
        Memory<byte> held = pipe.GetMemory(5);
        "hello"u8.CopyTo(held.Span);

        if (step == "end") pipe.End();
        if (step == "complete") pipe.Complete();
        pipe.FlushAsync().Done();
        Send(pipe, int.MaxValue);

        Assert.Equal("hello"u8, held.Span[..5]);
    }

    private static byte[] Send(PipeReader reader, int most)
    {
        if (!reader.TryRead(out ReadResult read)) return [];

        ReadOnlySequence<byte> part = read.Buffer.Slice(0, Math.Min(most, read.Buffer.Length));
        byte[] sent = part.ToArray();
        reader.AdvanceTo(part.End);
        return sent;
    }

    private static byte[] Send(OutputPipe pipe, int most)
    {
        List<byte> sent = [];
        BlockRange unsent = pipe.BeginSend();

        // After a partial send, this caller is still the sender.
        if (unsent.IsEmpty) pipe.AdvanceSend(0, staysSender: false, out unsent).Queue();
        while (!unsent.IsEmpty && sent.Count < most)
        {
            ReadOnlySpan<byte> part = unsent.FirstSpan[..Math.Min(unsent.FirstSpan.Length, most - sent.Count)];
            sent.AddRange(part);
            pipe.AdvanceSend(part.Length, staysSender: false, out unsent).Queue();
        }
        return [.. sent];
    }

    private static List<string> Play(int seed, PipeWriter writer, Func<int, byte[]> send, Action end)
    {
        var random = new Random(seed);
        using var cancel = new CancellationTokenSource();
        var flushes = new Outcomes<FlushResult>(flush => $"{flush.IsCanceled} {flush.IsCompleted}");
        bool hasEnded = false, isCompleted = false;
        List<string> log = [];
        for (int step = 0; step < 40; step++)
        {
            CancellationToken token = random.Next(4) == 0 ? cancel.Token : default;
            (int call, int size, bool awaits) = (random.Next(100), random.Next(1 << random.Next(17)), random.Next(3) > 0);
            byte[] bytes = Samples.Bytes(size, step);
            log.Add($"{call}: " + call switch
            {
                < 18 => Outcomes<int>.Of(() => Write(bytes, flushesFirst: false)),
                < 22 when !flushes.HasPending && writer.UnflushedBytes == 0 => Outcomes<int>.Of(() => Write(bytes, flushesFirst: Drain())),
                < 40 => flushes.Begin(() => writer.FlushAsync(token), awaits),
                < 56 => flushes.Begin(() => writer.WriteAsync(bytes, token), awaits),
                < 86 when !hasEnded => Samples.Digest(send(awaits ? int.MaxValue : size)),
                86 => Outcomes<int>.Of(() => writer.Advance(awaits ? -1 : 1 << 20)),
                87 => Outcomes<int>.Of(() => writer.GetMemory(-1)),
                > 87 and < 94 => Outcomes<int>.Of(writer.CancelPendingFlush),
                94 or 95 => Outcomes<int>.Of(cancel.Cancel),
                96 => Outcomes<int>.Of(End),
                97 => Outcomes<int>.Of(Complete),
                _ => "",
            });
            string collected = flushes.Collect();
            log.Add(collected);
            // Two waiters end the pipe.
            hasEnded |= collected.Contains(nameof(InvalidOperationException), StringComparison.Ordinal);
            if (!hasEnded && !isCompleted) log.Add($"{writer.UnflushedBytes} unflushed");
        }
        return log;

        bool Drain()
        {
            if (!hasEnded) log.Add($"{send(int.MaxValue).Length} sent");
            return !hasEnded;
        }

        void Write(byte[] bytes, bool flushesFirst)
        {
            Memory<byte> memory = writer.GetMemory(bytes.Length);
            if (flushesFirst) log.Add(flushes.Begin(() => writer.FlushAsync(), awaits: false));
            bytes.CopyTo(memory);
            writer.Advance(bytes.Length);
        }

        void End()
        {
            hasEnded = true;
            end();
        }

        void Complete()
        {
            isCompleted = true;
            writer.Complete();
        }
    }

    private sealed class NoSink : IOutputSink
    {
        public void OnFlushed(long unsentBytes) { }

        public void OnCompleted(Exception? error) { }
    }
}
