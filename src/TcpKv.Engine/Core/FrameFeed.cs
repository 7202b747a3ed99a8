namespace TcpKv.Engine.Core;

/// <summary>Lends input to the handler straight from the model's buffer. Only what it leaves is copied aside.</summary>
internal static class FrameFeed
{
    private const int BridgeBytes = 1024;

    public static void Deliver(Connection connection, ReadOnlySpan<byte> bytes)
    {
        ref Input input = ref connection.Input;
        if (!input.IsEmpty && input.NeedsMore && input.Held.Length < BridgeBytes && bytes.Length > 2 * BridgeBytes)
            bytes = Bridge(connection, bytes);

        if (input.IsEmpty)
        {
            int used = Offer(connection, bytes);
            if (used < bytes.Length) input.Keep(bytes[used..], connection.Pool);
        }
        else
        {
            input.Keep(bytes, connection.Pool);
            OfferHeld(connection);
        }
    }

    public static void OfferHeld(Connection connection)
    {
        int used = Offer(connection, connection.Input.Held);
        connection.Input.Consume(used, connection.Pool);
    }

    /// <summary>Shows the handler bytes that are about to be delivered.</summary>
    public static void Prefetch(Connection connection, ReadOnlySpan<byte> bytes, int pass)
    {
        ExecutionContext? outer = connection.Handler.Enter(connection);
        try
        {
            connection.Handler.Current!.Prefetch(bytes, pass);
        }
        catch (Exception error)
        {
            connection.Fail(error);
        }
        connection.Handler.Leave(connection.Worker, outer);
    }

    /// <summary>Finishes a small held frame from the start of a large receive, so that the rest needs no copy. Returns the rest.</summary>
    private static ReadOnlySpan<byte> Bridge(Connection connection, ReadOnlySpan<byte> bytes)
    {
        ref Input input = ref connection.Input;
        input.Keep(bytes[..BridgeBytes], connection.Pool);
        OfferHeld(connection);
        int left = input.Held.Length;
        if (left > BridgeBytes) return bytes[BridgeBytes..];

        input.Clear(connection.Pool);
        return bytes[(BridgeBytes - left)..];
    }

    private static int Offer(Connection connection, ReadOnlySpan<byte> bytes)
    {
        connection.Input.BeginOffer();
        int used = 0;
        ExecutionContext? outer = connection.Handler.Enter(connection);
        try
        {
            if (connection.CanTakeFrames) used = OfferFrames(connection, bytes);
        }
        catch (Exception error)
        {
            connection.Fail(error);
        }
        connection.Handler.Leave(connection.Worker, outer);
        if (used == bytes.Length) return used;

        connection.NoteSpareInput();
        if (connection.Input.NeedsMore && bytes.Length - used >= connection.Listener.Options.MaxFrameBytes)
            connection.RefuseInput(CloseReason.FrameTooLarge);
        return used;
    }

    private static int OfferFrames(Connection connection, ReadOnlySpan<byte> bytes)
    {
        ref Input input = ref connection.Input;
        FrameHandler handler = connection.Handler.Current!;
        var outbox = new Outbox(connection);
        ReadOnlySpan<byte> rest = bytes;
        do
        {
            bool wasInsideFrame = input.IsInsideFrame;
            input.IsInsideFrame = false;
            int used = handler.OnReceive(rest, ref outbox);
            if ((uint)used > (uint)rest.Length) ThrowBadCount(used, rest.Length);
            if (used == 0)
            {
                input.IsInsideFrame |= wasInsideFrame;
                // A handler that paused, or filled the outbox, gets the same bytes again without waiting for more.
                if (connection.CanTakeFrames) input.AskForMore();
                break;
            }

            if (!input.IsInsideFrame) connection.Deadlines.ResetFrameClock();
            rest = rest[used..];
        }
        while (!rest.IsEmpty && connection.CanTakeFrames);
        return bytes.Length - rest.Length;
    }

    private static void ThrowBadCount(int used, int given) =>
        throw new InvalidOperationException($"OnReceive returned {used}, but was given {given} bytes.");
}
