using System.Buffers;
using System.Diagnostics.CodeAnalysis;
using System.IO.Pipelines;
using TcpKv.AspNetCore.Pipes;

namespace TcpKv.AspNetCore.Tests.Pipes;

public sealed class InputPipeTests
{
    private const int PauseBytes = 20_000;

    [Fact]
    public void Random_calls_right_and_wrong_give_the_bytes_results_and_exceptions_of_a_Pipe()
    {
        BlockPool.PoisonsReturnedBlocks = true;
        for (int seed = 0; seed < 700; seed++)
        {
            var pipe = new Pipe(new PipeOptions(
                pauseWriterThreshold: PauseBytes, resumeWriterThreshold: PauseBytes / 2, useSynchronizationContext: false));
            var ours = new InputPipe(new NoSource());

            List<string> expected = Play(seed, pipe.Reader, bytes => Receive(pipe, bytes), pipe.Writer.Complete);
            List<string> actual = Play(seed, ours, bytes => ours.Append(bytes, Thresholds.From(PauseBytes)).Queue(), error => ours.End(error).Queue());

            Assert.Equal([$"seed {seed}", .. expected], [$"seed {seed}", .. actual]);
        }
    }

    // It fails once the writer has been completed, and nobody waits for room.
    [SuppressMessage("Reliability", "CA2012", Justification = "A task would be a second waiting writer.")]
    private static void Receive(Pipe pipe, byte[] bytes) => Outcomes<int>.Of(() => pipe.Writer.WriteAsync(bytes).IsCompleted.ToString());

    private static List<string> Play(int seed, PipeReader reader, Action<byte[]> receive, Action<Exception?> end)
    {
        var random = new Random(seed);
        using var cancel = new CancellationTokenSource();
        ReadOnlySequence<byte>? held = null;
        bool isCompleted = false;
        var reads = new Outcomes<ReadResult>(Describe);
        List<string> log = [];
        for (int step = 0; step < 40; step++)
        {
            CancellationToken token = random.Next(4) == 0 ? cancel.Token : default;
            (int call, int size, bool awaits) = (random.Next(100), 1 + random.Next(1 << random.Next(16)), random.Next(3) > 0);
            (double first, double second) = (Share(), Share());
            log.Add($"{call}: " + call switch
            {
                < 25 => Outcomes<int>.Of(() => receive(Samples.Bytes(size, step))),
                < 45 => reads.Begin(() => reader.ReadAsync(token), awaits),
                < 52 => reads.Begin(() => reader.ReadAtLeastAsync(size, token), awaits),
                < 60 => Outcomes<int>.Of(() => reader.TryRead(out ReadResult read) ? Describe(read) : "nothing"),
                < 90 => Outcomes<int>.Of(() => Advance(call < 88 ? Math.Min(first, second) : Math.Max(first, second), call < 88 ? Math.Max(first, second) : second)),
                < 95 => Outcomes<int>.Of(reader.CancelPendingRead),
                < 97 => Outcomes<int>.Of(cancel.Cancel),
                97 => Outcomes<int>.Of(() => end(awaits ? null : new IOException())),
                98 when !reads.HasPending => Outcomes<int>.Of(Complete),
                _ => "",
            });
            log.Add(reads.Collect());
            // With a buffer that an earlier read gave, a Pipe would consume it and only then throw.
            if (reads.HasPending) held = null;
            if (held is { } buffer && !isCompleted) log.Add(Digest(buffer));
        }
        return log;

        double Share() => random.Next(3) == 0 ? random.NextDouble() : Math.Min(1, random.Next(4));

        string Describe(ReadResult read)
        {
            held = read.Buffer;
            return $"{Digest(read.Buffer)} {read.IsCanceled} {read.IsCompleted}";
        }

        void Advance(double consumed, double examined)
        {
            ReadOnlySequence<byte> buffer = held.GetValueOrDefault();
            reader.AdvanceTo(buffer.GetPosition((long)(buffer.Length * consumed)), buffer.GetPosition((long)(buffer.Length * examined)));
            held = null;
        }

        void Complete()
        {
            (isCompleted, held) = (true, null);
            reader.Complete();
        }
    }

    private static string Digest(ReadOnlySequence<byte> bytes) => Samples.Digest(bytes.ToArray());

    private sealed class NoSource : IInputSource
    {
        public void OnInputUsed() { }
    }
}
