-- Makes each new job wait until `weft enforce` has seen it. While that is not running, nothing
-- waits. Put this beside slurm.conf; or copy its functions into the job_submit.lua that is there,
-- and call weft_submit and weft_modify last from yours.

local function weft_given(number, none)
    return number ~= nil and number ~= none
end

local function weft_is_ours(licence)
    local name = licence:match("^[^:=]*")
    return name == "weft" or name == "weft_pin" or name == "weft_sensitive"
end

-- Those of a list of licences that are Weft's, or those that are not.
local function weft_licences(list, ours, kept)
    for licence in (list or ""):gmatch("[^,]+") do
        if weft_is_ours(licence) == ours then
            table.insert(kept, licence)
        end
    end
    return kept
end

local function weft_has_one_host(job)
    if weft_given(job.max_nodes, slurm.NO_VAL) and job.max_nodes > 0 then
        return job.max_nodes == 1
    end
    local many_nodes = weft_given(job.min_nodes, slurm.NO_VAL) and job.min_nodes > 1
    local many_tasks = weft_given(job.num_tasks, slurm.NO_VAL) and job.num_tasks > 1
    return not (many_nodes or many_tasks or job.req_nodes or job.tres_per_job)
end

function weft_submit(job)
    if (job.licenses or ""):find("|", 1, true) then
        return slurm.SUCCESS -- Slurm cannot add a licence to a choice of them
    end
    local licences = weft_licences(job.licenses, false, {})
    table.insert(licences, weft_has_one_host(job) and "weft:2" or "weft")
    if (job.comment or ""):find("weft:sensitive", 1, true) then
        job.shared = 0 -- as with --exclusive
        table.insert(licences, "weft_sensitive")
    end
    job.licenses = table.concat(licences, ",")
    return slurm.SUCCESS
end

-- A job's owner keeps Weft's licences on it, and does not change its nodes while it is pinned.
function weft_modify(change, job, uid)
    if uid ~= job.user_id or uid == 0 then
        return slurm.SUCCESS
    end
    local pinned = (job.licenses or ""):find("weft_pin:[12]")
    if pinned and (change.exc_nodes or change.req_nodes) then
        slurm.log_user("Weft has chosen this job's nodes: hold the job, change it, and release it")
        return slurm.ERROR
    end
    if change.licenses then
        local own = weft_licences(change.licenses, false, {})
        change.licenses = table.concat(weft_licences(job.licenses, true, own), ",")
    end
    return slurm.SUCCESS
end

function slurm_job_submit(job, partitions, uid)
    return weft_submit(job)
end

function slurm_job_modify(change, job, partitions, uid)
    return weft_modify(change, job, uid)
end
