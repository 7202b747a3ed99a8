using System.Net;
using System.Net.Sockets;

namespace TcpKv.Client;

/// <summary>Turns a server's address into a connected socket. A name's addresses race, so a silent one hides no other.</summary>
internal static class Dialer
{
    // The head start that RFC 8305 recommends.
    private static readonly TimeSpan LongestHeadStart = TimeSpan.FromMilliseconds(250);

    /// <summary>Only the token limits the wait.</summary>
    /// <exception cref="SocketException">No address took the connection.</exception>
    public static async Task<Socket> ConnectAsync(
        ServerAddress server, ConnectionOptions options, CancellationToken cancellationToken)
    {
        if (server.UnixSocketPath is { } path)
            return await ConnectToPathAsync(path, options, cancellationToken).ConfigureAwait(false);

        // A look-up that the system has begun ignores the token.
        IPAddress[] addresses = await options.Resolve(server.Host, cancellationToken)
            .WaitAsync(cancellationToken).ConfigureAwait(false);
        if (addresses.Length == 0)
            throw new SocketException((int)SocketError.HostNotFound);

        IEnumerable<EndPoint> endPoints = addresses
            .Select(address => new IPEndPoint(address.IsIPv4MappedToIPv6 ? address.MapToIPv4() : address, server.Port));
        return await RaceAsync(new Queue<EndPoint>(endPoints), options, cancellationToken).ConfigureAwait(false);
    }

    /// <summary>
    /// With nobody listening on a local port of the ephemeral range, the system may give the socket that very port. TCP
    /// then joins it to itself, and it receives what it sends.
    /// </summary>
    public static bool IsConnectedToItself(Socket socket) =>
        socket.LocalEndPoint is IPEndPoint local && local.Equals(socket.RemoteEndPoint);

    private static async Task<Socket> ConnectToPathAsync(
        string path, ConnectionOptions options, CancellationToken cancellationToken)
    {
        try
        {
            return await OpenAsync(new UnixDomainSocketEndPoint(path), options, cancellationToken).ConfigureAwait(false);
        }
        catch (SocketException error) when (error.SocketErrorCode == SocketError.AddressNotAvailable)
        {
            // The runtime words a missing file as "Cannot assign requested address".
            throw new SocketException((int)error.SocketErrorCode, "there is no such socket file");
        }
    }

    /// <summary>Each attempt starts when the one before has had its head start, or one has failed. The first to connect wins.</summary>
    private static async Task<Socket> RaceAsync(
        Queue<EndPoint> untried, ConnectionOptions options, CancellationToken cancellationToken)
    {
        TimeSpan headStart = HeadStart(options.ConnectTimeout, untried.Count);
        using var race = CancellationTokenSource.CreateLinkedTokenSource(cancellationToken);
        List<Task<Socket>> attempts = [];
        try
        {
            while (true)
            {
                if (untried.TryDequeue(out EndPoint? next))
                    attempts.Add(OpenAsync(next, options, race.Token));

                var nextIsDue = Task.Delay(untried.Count > 0 ? headStart : Timeout.InfiniteTimeSpan, race.Token);
                Task ended = await Task.WhenAny([.. attempts, nextIsDue]).ConfigureAwait(false);
                cancellationToken.ThrowIfCancellationRequested();
                if (ended is not Task<Socket> attempt)
                    continue;

                attempts.Remove(attempt);
                bool wasLastAttempt = attempts.Count == 0 && untried.Count == 0;
                if (attempt.Exception is null || wasLastAttempt)
                    return await attempt.ConfigureAwait(false);
            }
        }
        finally
        {
            await race.CancelAsync().ConfigureAwait(false);
            await CloseAsync(attempts).ConfigureAwait(false);
        }
    }

    private static TimeSpan HeadStart(TimeSpan connectTimeout, int addressCount)
    {
        TimeSpan share = connectTimeout / addressCount;
        return connectTimeout != Timeout.InfiniteTimeSpan && share < LongestHeadStart ? share : LongestHeadStart;
    }

    private static async Task CloseAsync(List<Task<Socket>> losers)
    {
        foreach (Task<Socket> loser in losers)
        {
            await ((Task)loser).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
            if (loser.IsCompletedSuccessfully)
                loser.Result.Dispose();
        }
    }

    private static async Task<Socket> OpenAsync(EndPoint endPoint, ConnectionOptions options, CancellationToken cancellationToken)
    {
        ProtocolType protocol = endPoint is IPEndPoint ? ProtocolType.Tcp : ProtocolType.Unspecified;
        var socket = new Socket(endPoint.AddressFamily, SocketType.Stream, protocol);
        try
        {
            options.BeforeConnect?.Invoke(socket);
            await socket.ConnectAsync(endPoint, cancellationToken).ConfigureAwait(false);
            if (!IsConnectedToItself(socket))
                return socket;

            // A reset leaves no TIME_WAIT on the port, which the server may be about to bind.
            socket.Close(timeout: 0);
            throw new SocketException((int)SocketError.ConnectionRefused);
        }
        catch
        {
            socket.Dispose();
            throw;
        }
    }
}
