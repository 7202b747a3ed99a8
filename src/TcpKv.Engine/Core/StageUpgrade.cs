using System.Diagnostics;

namespace TcpKv.Engine.Core;

/// <summary>Puts TLS below a handler that is running, so that no plain text is taken for what came through TLS.</summary>
internal readonly ref struct StageUpgrade(Connection connection, StreamStage stage, ref Input input)
{
    private readonly ref Input _input = ref input;

    /// <summary>What the handler has written so far leaves in plain text.</summary>
    public void Begin(ref Output output)
    {
        Debug.Assert(connection.State < ConnectionState.Flushing && connection.ActiveStage is null, "Only a plain connection can start TLS.");
        stage.IsUpgrading = true;
        stage.HasBegun = true;
        stage.Wire.Append(output.Written, connection.Pool);
        output.DropWritten(connection.Pool);
        connection.Stage = stage;

        // A connection that is closing shakes no hands, but the stage still keeps later writes from leaving in plain text.
        if (connection.State != ConnectionState.Open) return;

        if (connection.Timeouts.HandshakeTicks > 0) connection.HandshakeDue = connection.Now + connection.Timeouts.HandshakeTicks;

        // The handler may be reading the input now, so the stage gets the rest of it in the next run.
        _input.IsPaused = true;
        connection.Schedule();
    }

    /// <summary>What came behind the command is the start of the handshake. If it is plain text, the handshake fails.</summary>
    public void PassHeldInput()
    {
        if (!_input.IsEmpty) stage.Receive(connection, _input.Held);
        _input.Clear(connection.Pool);
        _input.IsPaused = false;
    }

    public void End()
    {
        Debug.Assert(_input.IsEmpty, "Plain text would be read as if it had come through TLS.");
        stage.IsUpgrading = false;
        _input.HasEndedFrame = false;
        connection.Handle.Tls = stage.Tls;
        connection.Wake();
    }
}
