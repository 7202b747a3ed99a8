using System.Security.Authentication;
using TcpKv.Wire;

namespace TcpKv.Client;

/// <summary>Carries a backlog to the server over one connection after another, for as long as the client lives.</summary>
internal sealed class IngestPump(ServerAddress server, IngestClientOptions options, IngestBacklog backlog)
{
    private const int WriteBytes = 64 * 1024;
    private const int AcksPerRead = 1024;

    private readonly Connector _connector = new(server, options);
    private SizeProbe _probe = new();

    private enum Ending
    {
        NoAnswer,
        Closed,
        Refused,
    }

    /// <summary>Ends when it is stopped, or at a fault that no reconnection mends, which callers then get.</summary>
    public async Task RunAsync(CancellationToken stop)
    {
        try
        {
            bool probes = false;
            while (true)
            {
                stop.ThrowIfCancellationRequested();
                await backlog.WaitForUnsentAsync(stop).ConfigureAwait(false);
                long acknowledged = backlog.Counts.Acknowledged;
                (Ending ending, backlog.LastError) = await UseOneConnectionAsync(probes, stop).ConfigureAwait(false);
                if (ending == Ending.Refused)
                {
                    _connector.ResetBackOff();
                    backlog.RefuseOldest();
                }

                backlog.Rewind();
                bool isStuck = ending != Ending.Refused && backlog.Counts.Acknowledged == acknowledged;
                if (!isStuck)
                    _probe = new SizeProbe();

                // A server that closes before it has acknowledged anything may be refusing the oldest message.
                probes = isStuck && ending == Ending.Closed && (!probes || _probe.WantsAnotherRound);
                if (!probes)
                    _probe.EndSeries();
            }
        }
        catch (Exception error)
        {
            backlog.End(stop.IsCancellationRequested ? new ObjectDisposedException(nameof(IngestClient)) : error);
        }
    }

    private async Task<(Ending Ending, string? LastError)> UseOneConnectionAsync(bool probes, CancellationToken stop)
    {
        try
        {
            using Stream stream = await _connector.ConnectAsync(stop).ConfigureAwait(false);
            return await ExchangeAsync(stream, probes, stop).ConfigureAwait(false) == Ending.Refused
                ? (Ending.Refused, null)
                : (Ending.Closed, $"It closed the connection, as it does when it is stopping or full, or its log has failed.{_connector.TlsHint}");
        }
        catch (TcpKvConnectionException error)
        {
            return (Ending.NoAnswer, error.Message);
        }
        catch (Exception error) when (error is IOException or AuthenticationException)
        {
            return (Ending.Closed, $"The connection was lost: {error.GetBaseException().Message.TrimEnd('.')}.{_connector.TlsHint}");
        }
        catch (OperationCanceledException) when (!stop.IsCancellationRequested)
        {
            return (Ending.NoAnswer, "The connection went silent.");
        }
    }

    private async Task<Ending> ExchangeAsync(Stream stream, bool probes, CancellationToken stop)
    {
        using var ackClock = CancellationTokenSource.CreateLinkedTokenSource(stop);
        Task reading = Task.Run(() => ReadAcksAsync(stream, ackClock), CancellationToken.None);
        Task writing = Task.CompletedTask;
        try
        {
            if (probes && backlog.CopyOldestHeader() is { } header)
            {
                if (await _probe.IsRefusedAsync(stream, header, reading, stop).ConfigureAwait(false))
                    return Ending.Refused;

                // The probe has sent these bytes, unless the connection has ended.
                backlog.TakeUnsent(header, ackClock);
            }

            if (!reading.IsCompleted)
                writing = Task.Run(() => WriteAsync(stream, ackClock), CancellationToken.None);

            // Only the reader ends a connection: after a failed write, acknowledgements may still be waiting to be read.
            await reading.ConfigureAwait(false);
            return Ending.Closed;
        }
        finally
        {
            await ackClock.CancelAsync().ConfigureAwait(false);
            await Task.WhenAll(reading, writing).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        }
    }

    // Nothing waits to fill a batch: each write takes what gathered during the one before.
    private async Task WriteAsync(Stream stream, CancellationTokenSource ackClock)
    {
        byte[] batch = new byte[WriteBytes];
        while (true)
        {
            await backlog.WaitForUnsentAsync(ackClock.Token).ConfigureAwait(false);
            int length = backlog.TakeUnsent(batch, ackClock);
            await stream.WriteAsync(batch.AsMemory(0, length), ackClock.Token).ConfigureAwait(false);
        }
    }

    private async Task ReadAcksAsync(Stream stream, CancellationTokenSource ackClock)
    {
        byte[] buffer = new byte[AcksPerRead * IngestFrame.AckBytes];
        int held = 0;
        while (await stream.ReadAsync(buffer.AsMemory(held), ackClock.Token).ConfigureAwait(false) is > 0 and int read)
        {
            held += read;
            int whole = held - (held % IngestFrame.AckBytes);
            if (whole == 0)
                continue;

            backlog.Acknowledge(buffer.AsSpan(0, whole), ackClock);
            _connector.ResetBackOff();
            buffer.AsSpan(whole, held -= whole).CopyTo(buffer);
        }
    }
}
