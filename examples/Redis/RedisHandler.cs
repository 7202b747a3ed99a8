using System.Text;
using TcpKv.Engine;

namespace Redis;

internal sealed class RedisHandler(Database database) : FrameHandler
{
    private readonly List<Range> _words = [];

    public override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        int length = Resp.ReadCommand(input, _words);
        if (length == Resp.Malformed)
        {
            outbox.Write("-ERR Protocol error: a command is an array of up to 1024 bulk strings in 16 MiB, or a line of words with no quotes\r\n"u8);
            outbox.Close();
            return input.Length;
        }

        if (length != Resp.Incomplete && _words.Count > 0)
        {
            outbox.CountRequests(1);
            Run(input, ref outbox);
        }

        return length;
    }

    private void Run(ReadOnlySpan<byte> command, ref Outbox outbox)
    {
        ReadOnlySpan<byte> name = command[_words[0]];
        switch (_words.Count - 1)
        {
            case 1 when Ascii.EqualsIgnoreCase(name, "GET"u8):
                database.Get(command[_words[1]], ref outbox);
                break;
            case 2 when Ascii.EqualsIgnoreCase(name, "SET"u8):
                database.Set(command[_words[1]], command[_words[2]]);
                outbox.Write("+OK\r\n"u8);
                break;
            case > 0 when Ascii.EqualsIgnoreCase(name, "DEL"u8):
                int deleted = 0;
                for (int index = 1; index < _words.Count; index++)
                    deleted += database.Delete(command[_words[index]]) ? 1 : 0;
                Resp.WriteInteger(deleted, ref outbox);
                break;
            case 0 when Ascii.EqualsIgnoreCase(name, "PING"u8):
                outbox.Write("+PONG\r\n"u8);
                break;
            case 1 when Ascii.EqualsIgnoreCase(name, "ECHO"u8) || Ascii.EqualsIgnoreCase(name, "PING"u8):
                Resp.WriteBulk(command[_words[1]], ref outbox);
                break;
            default:
                outbox.Write("-ERR unknown command or wrong number of arguments: there are PING [text], ECHO text, GET key, SET key value and DEL key...\r\n"u8);
                break;
        }
    }
}
