using System.Security.Authentication;
using TcpKv.Wire;

namespace TcpKv.Client;

/// <summary>Sends the backlog to the server over one connection after another, for as long as the client lives.</summary>
internal sealed class IngestSender(ServerAddress server, IngestClientOptions options, IngestBacklog backlog)
{
    private const int WriteBytes = 64 * 1024;
    private const int AcksPerRead = 1024;

    private readonly Connector _connector = new(server, options);
    private SizeProbe _probe = new();

    private enum ConnectionOutcome
    {
        NoAnswer,
        Closed,
        Refused,
    }

    /// <summary>Ends when it is stopped, or at an error that reconnecting can't cure, which callers then get.</summary>
    public async Task RunAsync(CancellationToken stop)
    {
        try
        {
            bool shouldProbe = false;
            while (true)
            {
                stop.ThrowIfCancellationRequested();
                await backlog.WaitForUnsentAsync(stop).ConfigureAwait(false);
                long acknowledged = backlog.Counts.Acknowledged;
                (ConnectionOutcome outcome, backlog.LastError) = await UseOneConnectionAsync(shouldProbe, stop).ConfigureAwait(false);
                if (outcome == ConnectionOutcome.Refused)
                {
                    _connector.ResetBackOff();
                    backlog.RefuseOldest();
                }

                backlog.Rewind();
                bool isStuck = outcome != ConnectionOutcome.Refused && backlog.Counts.Acknowledged == acknowledged;
                if (!isStuck)
                    _probe = new SizeProbe();

                // A server that closes before it has acknowledged anything may be refusing the oldest message.
                shouldProbe = isStuck && outcome == ConnectionOutcome.Closed && (!shouldProbe || _probe.WantsAnotherRound);
                if (!shouldProbe)
                    _probe.EndSeries();
            }
        }
        catch (Exception error)
        {
            backlog.End(stop.IsCancellationRequested ? new ObjectDisposedException(nameof(IngestClient)) : error);
        }
    }

    private async Task<(ConnectionOutcome Outcome, string? LastError)> UseOneConnectionAsync(bool shouldProbe, CancellationToken stop)
    {
        try
        {
            using Stream stream = await _connector.ConnectAsync(stop).ConfigureAwait(false);
            return await ExchangeAsync(stream, shouldProbe, stop).ConfigureAwait(false) == ConnectionOutcome.Refused
                ? (ConnectionOutcome.Refused, null)
                : (ConnectionOutcome.Closed, $"It closed the connection, as it does when it is stopping or full, or its log has failed.{_connector.TlsHint}");
        }
        catch (TcpKvConnectionException error)
        {
            return (ConnectionOutcome.NoAnswer, error.Message);
        }
        catch (Exception error) when (error is IOException or AuthenticationException)
        {
            return (ConnectionOutcome.Closed, $"The connection was lost: {error.GetBaseException().Message.TrimEnd('.')}.{_connector.TlsHint}");
        }
        catch (OperationCanceledException) when (!stop.IsCancellationRequested)
        {
            return (ConnectionOutcome.NoAnswer, "The connection went silent.");
        }
    }

    private async Task<ConnectionOutcome> ExchangeAsync(Stream stream, bool shouldProbe, CancellationToken stop)
    {
        using var ackTimeout = CancellationTokenSource.CreateLinkedTokenSource(stop);
        Task reading = Task.Run(() => ReadAcksAsync(stream, ackTimeout), CancellationToken.None);
        Task writing = Task.CompletedTask;
        try
        {
            if (shouldProbe && backlog.CopyOldestHeader() is { } header)
            {
                if (await _probe.IsRefusedAsync(stream, header, reading, stop).ConfigureAwait(false))
                    return ConnectionOutcome.Refused;

                // The probe has sent these bytes, unless the connection has ended.
                backlog.TakeUnsent(header, ackTimeout);
            }

            if (!reading.IsCompleted)
                writing = Task.Run(() => WriteAsync(stream, ackTimeout), CancellationToken.None);

            // Only the reader ends a connection: after a failed write, acknowledgements may still be waiting to be read.
            await reading.ConfigureAwait(false);
            return ConnectionOutcome.Closed;
        }
        finally
        {
            await ackTimeout.CancelAsync().ConfigureAwait(false);
            await Task.WhenAll(reading, writing).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        }
    }

    // Nothing waits to fill a batch: each write takes what gathered during the one before.
    private async Task WriteAsync(Stream stream, CancellationTokenSource ackTimeout)
    {
        byte[] batch = new byte[WriteBytes];
        while (true)
        {
            await backlog.WaitForUnsentAsync(ackTimeout.Token).ConfigureAwait(false);
            int length = backlog.TakeUnsent(batch, ackTimeout);
            await stream.WriteAsync(batch.AsMemory(0, length), ackTimeout.Token).ConfigureAwait(false);
        }
    }

    private async Task ReadAcksAsync(Stream stream, CancellationTokenSource ackTimeout)
    {
        byte[] buffer = new byte[AcksPerRead * IngestFrame.AckBytes];
        int held = 0;
        while (await stream.ReadAsync(buffer.AsMemory(held), ackTimeout.Token).ConfigureAwait(false) is > 0 and int read)
        {
            held += read;
            int whole = held - (held % IngestFrame.AckBytes);
            if (whole == 0)
                continue;

            backlog.Acknowledge(buffer.AsSpan(0, whole), ackTimeout);
            _connector.ResetBackOff();
            buffer.AsSpan(whole, held -= whole).CopyTo(buffer);
        }
    }
}
