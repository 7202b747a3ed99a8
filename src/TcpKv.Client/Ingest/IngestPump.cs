using System.Security.Authentication;
using TcpKv.Wire;

namespace TcpKv.Client;

/// <summary>Carries a backlog to the server over one connection after another, for as long as the client lives.</summary>
internal sealed class IngestPump(ServerAddress server, IngestClientOptions options, IngestBacklog backlog)
{
    private const int WriteBytes = 64 * 1024;
    private const int AcksPerRead = 1024;

    private readonly Connector _connector = new(server, options);

    /// <summary>Ends when it is stopped, or at a fault that no reconnection mends, which callers then get.</summary>
    public async Task RunAsync(CancellationToken stop)
    {
        try
        {
            while (true)
            {
                stop.ThrowIfCancellationRequested();
                await backlog.WaitForUnsentAsync(stop).ConfigureAwait(false);
                backlog.Trouble = await UseOneConnectionAsync(stop).ConfigureAwait(false);
                backlog.Rewind();
            }
        }
        catch (Exception error)
        {
            backlog.End(stop.IsCancellationRequested ? new ObjectDisposedException(nameof(IngestClient)) : error);
        }
    }

    /// <summary>Returns why it ended.</summary>
    private async Task<string> UseOneConnectionAsync(CancellationToken stop)
    {
        try
        {
            using Stream stream = await _connector.ConnectAsync(stop).ConfigureAwait(false);
            await ExchangeAsync(stream, stop).ConfigureAwait(false);
            return "It closed the connection, as it does when it is stopping or full, its log has failed, or a payload is over its MaxValueBytes."
                + _connector.TlsHint;
        }
        catch (TcpKvConnectionException error)
        {
            return error.Message;
        }
        catch (Exception error) when (error is IOException or AuthenticationException)
        {
            return $"The connection was lost: {error.GetBaseException().Message.TrimEnd('.')}.{_connector.TlsHint}";
        }
        catch (OperationCanceledException) when (!stop.IsCancellationRequested)
        {
            return "The connection went silent.";
        }
    }

    private async Task ExchangeAsync(Stream stream, CancellationToken stop)
    {
        using var ackClock = CancellationTokenSource.CreateLinkedTokenSource(stop);
        Task writing = Task.Run(() => WriteAsync(stream, ackClock), CancellationToken.None);
        try
        {
            // Only the reader ends a connection: after a failed write, acknowledgements may still be waiting to be read.
            await ReadAcksAsync(stream, ackClock).ConfigureAwait(false);
        }
        finally
        {
            await ackClock.CancelAsync().ConfigureAwait(false);
            await writing.ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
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
