using System.Buffers;
using System.Globalization;
using System.IO.Pipelines;
using System.Text;
using Microsoft.AspNetCore.Connections;

/// <summary>Answers each line <c>NAME VALUE</c> with <c>OK</c>. It is written for Kestrel, and knows nothing of TcpKv.</summary>
internal sealed class MeterHandler(Readings readings) : ConnectionHandler
{
    private const int MaxLineBytes = 128;

    public override async Task OnConnectedAsync(ConnectionContext connection)
    {
        (PipeReader input, PipeWriter output) = (connection.Transport.Input, connection.Transport.Output);
        try
        {
            for (bool goesOn = true; goesOn;)
            {
                ReadResult read = await input.ReadAsync();
                ReadOnlySequence<byte> rest = AnswerLines(read.Buffer, output);
                goesOn = !read.IsCompleted && rest.Length <= MaxLineBytes;
                input.AdvanceTo(rest.Start, rest.End);
                await output.FlushAsync();
            }
        }
        catch (Exception error) when (error is ConnectionResetException or ConnectionAbortedException)
        {
            // The meter has gone, or the server is stopping.
        }
    }

    private ReadOnlySequence<byte> AnswerLines(ReadOnlySequence<byte> buffer, PipeWriter output)
    {
        var reader = new SequenceReader<byte>(buffer);
        while (reader.TryReadTo(out ReadOnlySpan<byte> line, (byte)'\n')) output.Write(Answer(line));
        return reader.UnreadSequence;
    }

    private ReadOnlySpan<byte> Answer(ReadOnlySpan<byte> line)
    {
        int space = line.IndexOf((byte)' ');
        if (line.Length > MaxLineBytes || space < 1
            || !double.TryParse(line[space..], NumberStyles.Float, CultureInfo.InvariantCulture, out double value))
        {
            return "ERROR expected NAME VALUE\n"u8;
        }
        return readings.TryRecord(Encoding.UTF8.GetString(line[..space]), value) ? "OK\n"u8 : "ERROR too many meters\n"u8;
    }
}
