using System.Buffers;
using System.IO.Pipelines;
using System.Security.Authentication;

namespace TcpKv.Cli.Load;

/// <summary>Writes every key before the load starts, so that each read has exactly one right answer.</summary>
internal static class StoreFiller
{
    private const int MaxBatch = 256;
    private const int MaxBatchBytes = 64 * 1024;
    private const long FastBatchTime = 100 * Clock.Millisecond;
    private const long MinTimeToEstimate = 5 * Clock.Second;
    private const double MaxSeconds = 600;

    /// <exception cref="CliException">The server refused a key, answered wrongly, or is too slow.</exception>
    public static async Task FillAsync(Stream stream, Workload workload, CancellationToken cancellation)
    {
        var conversation = Conversation.For(workload, KeySpace.ForFilling(workload));
        var tally = new Tally();
        var output = new ArrayBufferWriter<byte>();
        var input = PipeReader.Create(stream);
        int largestBatch = Math.Clamp(MaxBatchBytes / (workload.ValueBytes + 1), 1, MaxBatch);
        try
        {
            // Batches grow only while they are quick, since a server may delay each reply.
            for (int batch = 1; tally.Answered < workload.Keys;)
            {
                long sentAt = Clock.Now;
                output.ResetWrittenCount();
                conversation.WriteRequests(output, (int)Math.Min(batch, workload.Keys - tally.Answered), sentAt);
                await ExchangeAsync().WaitAsync(TimeSpan.FromSeconds(workload.TimeoutSeconds), cancellation);
                if (Clock.Now - sentAt < FastBatchTime)
                    batch = Math.Min(2 * batch, largestBatch);
                RequireProgress(tally, workload);
            }
        }
        catch (Exception error) when (error is ReplyException or IOException or AuthenticationException or TimeoutException)
        {
            string cause = error is TimeoutException ? $"No reply within {workload.TimeoutSeconds} s" : error.Message.TrimEnd('.');
            throw new CliException($"Cannot write the keys. {cause}. Is this the server's {workload.Protocol} port{(workload.Tls is null ? ", with no TLS" : ", and does it need a --TlsCertificate")}?");
        }

        async Task ExchangeAsync()
        {
            await stream.WriteAsync(output.WrittenMemory, cancellation);
            while (conversation.InFlight > 0)
            {
                ReadResult read = await input.ReadAsync(cancellation);
                input.AdvanceTo(read.Buffer.GetPosition(conversation.ReadReplies(read.Buffer.ToArray(), Clock.Now, tally)), read.Buffer.End);
                if (read.IsCompleted && conversation.InFlight > 0)
                    throw new IOException("The server closed the connection");
            }
        }
    }

    private static void RequireProgress(Tally tally, Workload workload)
    {
        string progress = $"{tally.Answered:N0} of the {workload.Keys:N0} keys";
        if (tally.Errors.FirstOrDefault() is { } refusal)
            throw new CliException($"Only {progress} could be written. {refusal.Example}. Lower --Keys or --ValueBytes.");

        long spent = Clock.Now - tally.StartedAt;
        if (spent > MinTimeToEstimate && Clock.ToSeconds(spent) * workload.Keys / tally.Answered > MaxSeconds)
            throw new CliException($"Writing {progress} took {Clock.ToSeconds(spent):N0} s. Lower --Keys, or give --ReadShare 0, which needs none written.");
    }
}
